import { readFileSync } from 'node:fs';
import type { KeyValues } from '../key-values.js';
import type { Layers } from '../layers.js';
import type { SchemaNode, Step } from '../schema-node.js';
import type { Slot } from '../slot.js';
import type { Entry } from './entry.js';

/** Fills in the settings that have a `fallback` key, and the service's name, where no layer set them. */
export function addFallbacks(layers: Layers, values: KeyValues): void {
  function visit(node: SchemaNode, steps: Step[], slot: Slot | undefined): void {
    for (const step of node.kind === 'section' ? node.keys.values() : []) {
      visit(step.node, [...steps, step], slot?.children.get(step.key));
    }
    if (node.kind !== 'setting' || !node.fallback || slot) return;
    const { fallback, rule } = node;
    let entry = values.find(fallback);
    // The key is not ours, so a value that we cannot use does not stop the start.
    if (entry && rule.read(entry.typed ?? tryTo(() => values.lookup(fallback))) === undefined) {
      layers.warnings.push(`${entry.source} ${fallback} is not used: it does not give ${rule.expected}.`);
      entry = undefined;
    }
    if (steps[0]?.key === 'serviceName') entry ??= packageName();
    if (entry) layers.write(layers.root, steps, entry);
  }
  visit(layers.root.node, [], layers.root);
}

function packageName(): Entry {
  const name = tryTo(() => JSON.parse(new TextDecoder().decode(readFileSync('package.json'))).name);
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
