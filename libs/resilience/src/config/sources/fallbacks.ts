import { readFileSync } from 'node:fs';
import type { KeyValues } from '../key-values.js';
import type { Layers } from '../layers.js';
import type { SchemaNode, SettingNode, Step } from '../schema-node.js';
import type { Entry } from './entry.js';

/** Fills in the settings that have a `fallback` key, and the service's name, where no layer set them. */
export function addFallbacks(layers: Layers, values: KeyValues): void {
  layers.beginLayer();
  for (const [steps, { fallback, rule }] of settingsWithFallback(layers.root.node)) {
    const isWritten = steps.reduce(
      (slot, { key }) => slot?.children.get(key),
      layers.root as Layers['root'] | undefined,
    );
    if (isWritten) continue;
    let entry = values.find(fallback!);
    // The key is not ours, so a value that we cannot use does not stop the start.
    if (entry && rule.read(entry.typed ?? tryTo(() => values.lookup(fallback!))) === undefined) {
      layers.warnings.push(
        `${entry.source} ${fallback} is not used: it must be ${rule.expected}, with its placeholders set.`,
      );
      entry = undefined;
    }
    if (steps[0]?.key === 'serviceName') entry ??= packageName();
    if (entry) layers.write(layers.root, steps, entry);
  }
}

function settingsWithFallback(node: SchemaNode, steps: Step[] = []): [Step[], SettingNode][] {
  if (node.kind === 'setting') return node.fallback ? [[steps, node]] : [];
  if (node.kind !== 'section') return [];
  return [...node.keys.values()].flatMap((step) => settingsWithFallback(step.node, [...steps, step]));
}

function packageName(): Entry {
  const name = tryTo(
    () => (JSON.parse(new TextDecoder().decode(readFileSync('package.json'))) as { name?: unknown }).name,
  );
  const isNamed = typeof name === 'string' && name !== '';
  return { key: 'name', source: isNamed ? 'package.json' : 'default', value: isNamed ? name : 'application' };
}

function tryTo(read: () => unknown): unknown {
  try {
    return read();
  } catch {
    return undefined;
  }
}
