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
  if (node.kind !== 'section')
    return `The key before it takes ${node.kind === 'list' ? 'a list' : 'a value'}.`;
  const [key = '', next] = dotted.split('.');
  const steps = [...node.keys.values()];
  const holdsSettings = [next, ...children.map((child) => child.key)].some(
    (below) => below && stepInto(node, below),
  );
  const nearest = nearestKey(
    key,
    steps.map((step) => step.key),
  );
  if (nearest && !holdsSettings) return `Did you mean ${kebabCase(nearest)}?`;
  if (holdsSettings && node.keys.has('instances'))
    return `To set one name, put it under instances: instances.${key}.`;
  const homes = steps.filter((step) => step.node.kind === 'section' && stepInto(step.node, key));
  if (homes.length > 0)
    return `Should it be indented under ${homes.map((home) => kebabCase(home.key)).join(' or ')}?`;
  return `Choose from ${steps.map((step) => kebabCase(step.key)).join(', ')}.`;
}
