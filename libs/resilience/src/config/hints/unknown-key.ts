import { type Schema, stepInto } from '../schema.js';
import type { Entry } from '../sources/entry.js';
import { kebabCase, nearestKey } from '../spelling.js';
import { resilience4jHint } from './resilience4j-keys.js';

type KnownKey = { key: string; node: Schema };

/** Says that the first of a key's `parts` has no place under `node`, and what may have been meant. */
export function describeUnknownKey(node: Schema, path: string, parts: string[], entry: Entry): string {
  const [key = '', nextPart] = parts;
  const knownKeys = node.kind === 'section' ? [...node.keys.values()] : [];
  if (mayBePartOfValue(key, entry, knownKeys)) {
    return `${path} has a key with no value. Put a colon and a space after a key, and quote a value with a comma.`;
  }

  const keyBelow = nextPart ?? entry.children?.[0]?.key ?? '';
  const hint =
    resilience4jHint(path, key) ??
    instanceHint(node, key, keyBelow) ??
    spellingHint(key, knownKeys) ??
    indentationHint(key, knownKeys) ??
    `Choose from ${namesOf(knownKeys).join(', ')}.`;
  return `${path}.${key} is not a setting. ${hint}`;
}

/** A key that is nearly `resilience`, with a key of ours under it. `resilience-old` is another name, and no slip. */
export function isMisspeltRoot(root: Schema, key: string, partsAfter: string[], { children = [] }: Entry): boolean {
  if (/^resilience../i.test(key) || !nearestKey(key, ['resilience'])) return false;
  const keysBelow = partsAfter.length > 0 ? partsAfter.slice(0, 1) : children.map((child) => child.key.split('.')[0]!);
  return keysBelow.some((below) => stepInto(root, below));
}

/** In `{ password:hunter2 }` and `{ password: a,b }` some of a secret has become a key, which must not be shown. */
function mayBePartOfValue(key: string, { value }: Entry, knownKeys: KnownKey[]): boolean {
  const isBesideSecret = knownKeys.some(({ node }) => 'secret' in node);
  return /[:=]/.test(key) || (value === null && isBesideSecret);
}

/** A name that has an instance's settings under it. */
function instanceHint(section: Schema, key: string, keyBelow: string): string | undefined {
  const instances = stepInto(section, 'instances')?.node;
  if (instances?.kind !== 'instances' || !stepInto(instances.item, keyBelow)) return undefined;
  return `To set one name, put it under instances: instances.${key}.`;
}

function spellingHint(key: string, knownKeys: KnownKey[]): string | undefined {
  const nearest = nearestKey(key, namesOf(knownKeys));
  return nearest && `Did you mean ${nearest}?`;
}

function indentationHint(key: string, knownKeys: KnownKey[]): string | undefined {
  const sectionsWithKey = knownKeys.filter(({ node }) => node.kind === 'section' && stepInto(node, key));
  if (sectionsWithKey.length === 0) return undefined;
  return `Should it be indented under ${namesOf(sectionsWithKey).join(' or ')}?`;
}

function namesOf(keys: KnownKey[]): string[] {
  return keys.map(({ key }) => kebabCase(key));
}
