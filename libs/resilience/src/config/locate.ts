import type { SchemaNode, Step } from './schema-node.js';
import { plainName } from './spelling.js';

const MOST_WORDS_IN_A_KEY = 10;

/**
 * Each way to read the words of a dotted key, or of a variable's name, as steps down to a setting.
 * The readings with the shortest instance name come first.
 */
export function* readings(node: SchemaNode, words: readonly string[], separator: string): Generator<Step[]> {
  if (words.length === 0 && (node.kind === 'setting' || node.kind === 'list')) yield [];
  const most = node.kind === 'instances' ? words.length : Math.min(words.length, MOST_WORDS_IN_A_KEY);
  for (let count = 1; count <= most; count++) {
    const step = stepInto(node, words.slice(0, count).join(separator));
    if (!step) continue;
    for (const rest of readings(step.node, words.slice(count), separator)) yield [step, ...rest];
  }
}

export function stepInto(node: SchemaNode, key: string): Step | undefined {
  if (node.kind === 'setting') return undefined;
  if (node.kind === 'section') return node.keys.get(plainName(key));
  if (node.kind === 'list') return /^\d+$/.test(key) ? { key, node: node.item } : undefined;
  // Spring wants brackets around a name that holds dots.
  return { key: key.replace(/^\[(.+)\]$/, '$1'), node: node.item };
}

/** The steps that a key takes from `node`, as far as they lead; `rest` is what is left over. */
export function locate(
  node: SchemaNode,
  key: string,
  holdsSection: boolean,
): { steps: Step[]; rest?: string } {
  const words = key.replaceAll(/\[(\d+)\]/g, '.$1').split('.');
  const [reading] = holdsSection ? [] : readings(node, words, '.');
  if (reading) return { steps: reading };
  const steps: Step[] = [];
  while (words.length > 0) {
    const at = steps.at(-1)?.node ?? node;
    // An instance's name takes all the dots, unless a value follows: then the last word was meant as a setting.
    const count = at.kind === 'instances' ? Math.max(1, words.length - (holdsSection ? 0 : 1)) : 1;
    const step = stepInto(at, words.slice(0, count).join('.'));
    if (!step) return { steps, rest: words.join('.') };
    steps.push(step);
    words.splice(0, count);
  }
  return { steps };
}
