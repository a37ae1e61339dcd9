import type { KeyValues } from '../config/key-values.js';
import type { LoadedConfig } from '../config/load-config.js';
import { stepInto } from '../config/locate.js';
import type { SchemaNode, SettingNode } from '../config/schema-node.js';
import { MASK, maskCredentials } from '../config/secrets.js';
import { pathTo, type Slot } from '../config/slot.js';
import { kebabCase } from '../config/spelling.js';
import { formatDuration, parseDuration } from '../core/time/duration.js';

export interface EffectiveSetting {
  readonly key: string;
  /** Durations are in milliseconds. */
  readonly value: unknown;
  /** The value as people write it. */
  readonly text: string;
  /** A file and line, a variable, or `default`. */
  readonly source: string;
  /** The spelling that was used, when it is not the main one. */
  readonly writtenAs: string | undefined;
  /** The variables and lines that its placeholders read. */
  readonly placeholders: string[] | undefined;
}

/** Every setting that has a value, with where it came from and without its secrets. */
export function effectiveSettings({ settings, written, values }: LoadedConfig): EffectiveSetting[] {
  function walk(node: SchemaNode, path: string, value: unknown, slot: Slot | undefined): EffectiveSetting[] {
    if (node.kind === 'setting') return [describe(node, path, value, slot, values)];
    return Object.entries(value as object).flatMap(([key, child], index) => {
      const below = node.kind === 'list' ? slot?.items()[index] : slot?.children.get(key);
      return walk(stepInto(node, key)!.node, pathTo(node, path, key), child, below);
    });
  }
  return walk(written.node, written.path, settings, written);
}

function describe(
  node: SettingNode,
  key: string,
  read: unknown,
  slot: Slot | undefined,
  values: KeyValues,
): EffectiveSetting {
  const { holdsSecret, sources } = (slot && values.resolutionOf(slot.entry)) ?? {};
  const value = node.secret || holdsSecret ? MASK : typeof read === 'string' ? maskCredentials(read) : read;
  return {
    key,
    value,
    text: asText(node, value),
    source: slot?.entry.source ?? 'default',
    writtenAs: slot && slot.node !== node ? kebabCase(slot.key) : undefined,
    placeholders: sources?.size ? [...sources] : undefined,
  };
}

function asText({ rule }: SettingNode, value: unknown): string {
  if (Array.isArray(value)) return `[${value.join(', ')}]`;
  if (typeof value !== 'number' || rule.read('1s') !== 1000) return String(value);
  const rounded = formatDuration(value);
  return parseDuration(rounded) === value ? rounded : `${value}ms`;
}
