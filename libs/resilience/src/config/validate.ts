import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import type { KeyValues } from './key-values.js';
import type { Layers } from './layers.js';
import { PlaceholderError } from './placeholders.js';
import type { SettingNode } from './schema-node.js';
import { quote } from './secrets.js';
import { pathTo, type Slot } from './slot.js';

const UNSET_IN_SECRET =
  'holds a placeholder that is not set. Set it, or write \\${ for the plain characters.';

/**
 * Reads the merged layers into settings, and adds what is wrong to their problems. Only the value that won
 * is judged, so a profile or a variable can replace one whose placeholder is not set.
 */
export function validate(layers: Layers, values: KeyValues): unknown {
  const unresolved = new Set<Slot>();

  function inputOf(slot: Slot): unknown {
    const input = ownInputOf(slot);
    const meaning = slot.rivals.length > 0 && meaningOf(slot, input);
    for (const rival of slot.rivals) {
      if (isDeepStrictEqual(meaning, meaningOf(rival, ownInputOf(rival)))) continue;
      const other = `${slot.path} (${slot.entry.source})`;
      layers.report(rival.entry, `${rival.path} and ${other} are one setting, and they disagree. Keep one.`);
    }
    return input;
  }

  function ownInputOf(slot: Slot): unknown {
    if (slot.node.kind === 'list') return slot.items().map(inputOf);
    if (slot.node.kind !== 'setting') {
      return Object.fromEntries([...slot.children.values()].map((child) => [child.key, inputOf(child)]));
    }
    try {
      return valueOf(slot, slot.node, values);
    } catch (error) {
      if (!(error instanceof PlaceholderError)) throw error;
      const mayBeChance =
        slot.node.secret && error.reason === 'unset' && !/^\$\{.*\}$/.test(slot.entry.value as string);
      layers.report(slot.entry, `${slot.path} ${mayBeChance ? UNSET_IN_SECRET : error.message}`);
      unresolved.add(slot);
      return null;
    }
  }

  const { output, issues = [] } = v.safeParse(layers.root.node.validator, inputOf(layers.root));
  for (const issue of issues) {
    const keys = (issue.path ?? []).map(({ key }) => key as string | number);
    const [slot, missing] = slotAt(layers.root, keys);
    if (unresolved.has(slot)) continue;
    const problem = slot.node.kind === 'setting' ? badValue(slot, slot.node, issue, values) : issue.message;
    const path = missing ? pathTo(slot.node, slot.path, missing) : slot.path;
    layers.report(slot.entry, `${path} ${missing ? 'is required.' : problem}`);
  }
  return output;
}

function valueOf({ entry }: Slot, { rule, isList }: SettingNode, values: KeyValues): unknown {
  const value = values.valueOf(entry);
  // What YAML took for a number may be a name, a password or an error's code.
  const text = entry.typed ?? (typeof value === 'number' ? String(value) : value);
  if (!isList || value === null) return rule.read(text) === undefined ? value : text;
  return [text]
    .flat()
    .flatMap((item: unknown) =>
      typeof item === 'string' ? item.split(',').filter((part) => part.trim()) : [item],
    );
}

function badValue(slot: Slot, node: SettingNode, issue: v.GenericIssue, values: KeyValues): string {
  const { secret, isList } = node;
  const { message: expected, input } = issue;
  if (slot.entry.value === null)
    return `has no value. Give it ${isList ? 'a list' : expected}, or remove the key.`;
  if (input === '') return `is empty, but must be ${expected}.`;
  // A URL that we could not read may hold its password anywhere.
  const isHidden = secret || /url$/i.test(slot.key) || values.resolutionOf(slot.entry)?.holdsSecret;
  const shown = isHidden ? undefined : quote(input);
  if (isList) return `has ${shown ?? 'an entry'}, which would never match. Each entry must be ${expected}.`;
  return `must be ${expected}${shown ? `, not ${shown}` : ''}.`;
}

function meaningOf({ node }: Slot, input: unknown): unknown {
  return node.kind === 'setting' ? (node.rule.read(input) ?? input) : input;
}

/** The deepest slot along the keys, and the key under it that was not written. */
function slotAt(slot: Slot, [key, ...rest]: (string | number)[]): [Slot, string?] {
  if (key === undefined || slot.node.kind === 'setting') return [slot];
  const child =
    typeof key === 'number'
      ? slot.items()[key]
      : (slot.children.get(key) ?? [...slot.children.values()].find((child) => child.key === key));
  return child ? slotAt(child, rest) : [slot, String(key)];
}
