import { isDeepStrictEqual } from 'node:util';
import * as v from 'valibot';
import type { KeyValues } from './key-values.js';
import type { Layers } from './layers.js';
import { PlaceholderError } from './placeholders.js';
import type { SettingNode } from './schema-node.js';
import { quote } from './secrets.js';
import type { Slot } from './slot.js';

/**
 * Reads the merged layers into settings, and adds what is wrong to their problems. Only the value that won
 * is judged, so a profile or a variable can replace one whose placeholder is not set.
 */
export function validate(layers: Layers, values: KeyValues): unknown {
  const unresolved = new Set<Slot>();

  function inputOf(slot: Slot): unknown {
    const input = ownInputOf(slot);
    for (const rival of slot.rivals) {
      if (isDeepStrictEqual(meaningOf(slot, input), meaningOf(rival, ownInputOf(rival)))) continue;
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
      layers.report(slot.entry, `${slot.path} ${error.message}`);
      unresolved.add(slot);
      return null;
    }
  }

  const { output, issues = [] } = v.safeParse(layers.root.node.validator, inputOf(layers.root));
  for (const { path = [], message, input } of issues) {
    const keys = path.map(({ key }) => key as string | number);
    const [slot, missing] = slotAt(layers.root, keys);
    if (unresolved.has(slot)) continue;
    if (slot.node.kind === 'setting') {
      const isHidden = (slot.node.secret || values.holdsSecret(slot.entry)) && input !== '' && input !== null;
      layers.report(slot.entry, `${slot.path} ${message}${isHidden ? '' : `, not ${quote(input)}`}.`);
    } else {
      layers.report(slot.entry, missing ? `${slot.pathTo(missing)} is required.` : `${slot.path} ${message}`);
    }
  }
  return output;
}

function valueOf({ entry }: Slot, { rule, isList }: SettingNode, values: KeyValues): unknown {
  if (entry.typed !== undefined && (isList || rule.read(entry.typed) !== undefined)) {
    return isList ? [entry.typed] : entry.typed;
  }
  const value = values.valueOf(entry);
  if (!isList)
    return typeof value === 'number' && rule.read(value) === undefined && rule.read(String(value))
      ? String(value)
      : value;
  const items = Array.isArray(value) ? value : value === null ? [] : [value];
  return items.flatMap((item) =>
    typeof item === 'string' ? item.split(',').filter((part) => part.trim()) : [item],
  );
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
