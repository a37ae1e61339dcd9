import { isDeepStrictEqual } from 'node:util';
import { errorMatcher, errorMatchers } from '../core/failure/error-filter.js';
import { type Layers, pathTo, type Slot } from './layers.js';
import type { Resolved, Resolver } from './placeholders.js';
import type { Schema, Setting } from './schema.js';
import { maskCredentials } from './secrets.js';
import type { Entry } from './sources/entry.js';

/** A setting's value, and where it came from. */
export type Origin = Partial<Resolved> & { node: Setting; value: unknown; source: string; writtenAs?: string };

/**
 * Reads the merged layers into settings, and adds what is wrong to their problems. Only the value that won
 * is judged, so a profile or a variable can replace one whose placeholder is not set.
 */
export class SettingsReader {
  readonly origins = new Map<string, Origin>();

  constructor(
    private readonly layers: Layers,
    private readonly resolver: Resolver,
  ) {}

  read(node: Schema, path: string, slot: Slot | undefined): unknown {
    const others = slot?.rivals.map((rival) => ({ rival, value: this.read(rival.node, path, rival) })) ?? [];
    const value = node.kind === 'setting' ? this.readSetting(node, path, slot) : this.readGroup(node, path, slot);
    for (const { rival } of others.filter((other) => !isDeepStrictEqual(other.value, value))) {
      this.layers.report(rival.entry, `${rival.path} and ${slot!.path} (${slot!.entry.source}) disagree. Keep one.`);
    }
    return value;
  }

  private readGroup(node: Exclude<Schema, Setting>, path: string, slot: Slot | undefined): unknown {
    const readChild = (key: string, child: Schema): [string, unknown] => {
      return [key, this.read(child, pathTo(node, path, key), slot?.children.get(key))];
    };
    if (node.kind !== 'section') {
      const pairs = [...(slot?.children.keys() ?? [])].map((key) => readChild(key, node.item));
      return node.kind === 'list' ? pairs.map(([, item]) => item) : Object.fromEntries(pairs);
    }
    if (!slot && node.whenAbsent === null) return undefined;
    const mistakesBefore = this.layers.problems.length;
    const pairs = [...node.keys.values()].map(({ key, node: child }) => {
      if (slot && 'required' in child && !slot.children.has(key)) {
        this.layers.report(slot.entry, `${pathTo(node, path, key)} is required.`);
      }
      const replaced = slot ? undefined : (node.whenAbsent as Record<string, boolean> | undefined)?.[key];
      return readChild(key, replaced === undefined ? child : ({ ...child, default: replaced } as Schema));
    });
    const settings = Object.fromEntries(pairs.filter(([, value]) => value !== undefined));
    const mistake = slot && this.layers.problems.length === mistakesBefore && node.check?.(settings);
    if (mistake) this.layers.report(slot.entry, `${path} ${mistake}`);
    return settings;
  }

  private readSetting(node: Setting, path: string, slot: Slot | undefined): unknown {
    const entry = slot?.entry ?? (node.fallback ? this.resolver.find(node.fallback) : undefined);
    const { value, mistake, ...resolved } = entry ? this.readEntry((slot?.node as Setting) ?? node, path, entry) : {};
    if (mistake && slot) this.layers.report(slot.entry, `${slot.path} ${mistake}`);
    // A fallback's key is not ours, so a value that we cannot use does not stop the start.
    else if (mistake) this.layers.warnings.push(`${entry!.source} ${node.fallback} is not used: it ${mistake}`);
    const origin =
      value === undefined
        ? { node, value: node.rule.read(node.default), source: 'default' }
        : { node, value, source: entry!.source, writtenAs: slot?.path === path ? undefined : slot?.path, ...resolved };
    if (origin.value !== undefined) this.origins.set(path, origin);
    return origin.value;
  }

  private readEntry(node: Setting, path: string, entry: Entry): Partial<Origin> & { mistake?: string } {
    const isList = node.rule.expected === errorMatchers.expected;
    const rule = isList ? errorMatcher : node.rule;
    const parts = isList && entry.isList ? entry.children! : [entry];
    const all = parts.map((part) => ({ ...part, ...this.resolver.resolve(part) }));
    const { error, sources, holdsSecret } = all.find((part) => part.error ?? part.holdsSecret) ?? all[0] ?? {};
    if (entry.value === null) return { mistake: 'has no value. Give it one, or remove the key.' };
    // A password may hold a placeholder by chance.
    if (error) return { mistake: node.secret && !entry.text?.startsWith('${') ? 'holds a bad ${…}.' : error.message };

    const inputs = all.flatMap(({ text, value }) => {
      if (isList) return text?.split(',').filter((name) => name.trim()) ?? [value];
      return [rule.read(text) === undefined && typeof value === 'number' ? value : text];
    });
    const bad = inputs.findIndex((input) => rule.read(input) === undefined);
    if (bad < 0) return { value: node.rule.read(isList ? inputs : inputs[0]), sources, holdsSecret };
    // A URL that we could not read may hold its password anywhere.
    const isHidden = (node.secret || holdsSecret || path.endsWith('url')) && inputs[bad] !== '';
    const shown = isHidden || !/string|number/.test(typeof inputs[bad]) ? undefined : quote(String(inputs[bad]));
    if (isList) return { mistake: `has ${shown ?? 'an entry'}, which would never match. Give ${rule.expected}.` };
    return { mistake: `must be ${rule.expected}${shown ? `, not ${shown}` : ''}.` };
  }
}

function quote(text: string): string {
  if (/^-?[\d.]{1,20}$/.test(text)) return text;
  return text === '' ? 'empty' : JSON.stringify(maskCredentials(text).slice(0, 80));
}
