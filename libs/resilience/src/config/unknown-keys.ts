import { stepInto } from './locate.js';
import type { SchemaNode, Step } from './schema-node.js';
import { pathTo, type Slot } from './slot.js';
import type { Entry } from './sources/entry.js';
import { kebabCase, nearestKey } from './spelling.js';

/** The message for a key that leads through `steps` and then, with `rest`, nowhere. */
export function unknownKeyAdvice(from: Slot, steps: readonly Step[], rest: string, entry: Entry): string {
  let { node, path } = from;
  for (const step of steps) [node, path] = [step.node, pathTo(node, path, step.key)];
  const holdsSecrets =
    node.kind === 'section' && [...node.keys.values()].some((step) => 'secret' in step.node);
  if (holdsSecrets && entry.value === null) {
    return `${path} has a key with no value. Write "key: value", and quote a value that holds a comma.`;
  }
  // In "{ password:hunter2 }" the value has become part of the key.
  const [key = '', separator] = rest.slice(0, 100).split(/([:=\s])/);
  const advice = separator
    ? 'Write a colon and a space between a key and its value.'
    : adviceFor(node, key, entry);
  return `${path}.${key}${separator ? '…' : ''} is not a setting. ${advice}`;
}

function adviceFor(node: SchemaNode, dotted: string, { children = [] }: Entry): string {
  if (node.kind !== 'section') return `What is before it takes a ${node.kind === 'list' ? 'list' : 'value'}.`;
  const [key = '', next = children[0]?.key] = dotted.split('.');
  const looksLikeInstance = node.keys.has('instances') && next && stepInto(node, next);
  if (looksLikeInstance) return `To set one name, put it under instances: instances.${key}.`;
  const keys = [...node.keys.values()].map((step) => kebabCase(step.key));
  const nearest = nearestKey(key, keys);
  if (nearest) return `Did you mean ${nearest}?`;
  const sections = keys.filter((name) => stepInto(node, name)?.node.kind === 'section');
  const homes = sections.filter((name) => stepInto(stepInto(node, name)!.node, key));
  return homes[0] ? `Should it be indented under ${homes.join(' or ')}?` : `Choose from ${keys.join(', ')}.`;
}
