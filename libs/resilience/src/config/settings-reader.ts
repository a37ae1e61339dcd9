import { isDeepStrictEqual } from 'node:util';
import type { Findings } from './config.error.js';
import type { Slot } from './layers.js';
import { readValue } from './read-value.js';
import type { Provenance, Resolver } from './resolver.js';
import { type Collection, pathTo, type Schema, type Section, type Setting } from './schema.js';
import { DEFAULTS_SOURCE } from './sources/entry.js';

/** A setting's value, and where it came from. */
export interface Origin {
  readonly node: Setting;
  readonly value: unknown;
  /** A file and line, a variable, an option of `forRoot`, or `default`. */
  readonly source: string;
  /** Its path, where that was written with another key than the main one. */
  readonly writtenAs?: string | undefined;
  readonly placeholders?: Provenance | undefined;
}

/**
 * Reads the merged layers into settings, and adds what is wrong to the findings. Only the value that won
 * is judged, so a profile or a variable can replace one whose placeholder is not set.
 */
export class SettingsReader {
  /** By the setting's path. */
  readonly origins = new Map<string, Origin>();

  constructor(
    private readonly findings: Findings,
    private readonly resolver: Resolver,
  ) {}

  /** `slot` is what was written for this part of the schema, if anything was. */
  read(node: Schema, path: string, slot: Slot | undefined): unknown {
    if (!slot) return this.readByKind(node, path, undefined);

    // These are read first, so that the origin that stays is the slot's own.
    const duplicateValues = slot.duplicates.map((duplicate) => this.read(duplicate.node, path, duplicate));
    const value = this.readByKind(node, path, slot);
    for (const [index, duplicate] of slot.duplicates.entries()) {
      if (isDeepStrictEqual(duplicateValues[index], value)) continue;
      const both = `${duplicate.path} and ${slot.path} (${slot.entry.source})`;
      this.findings.addProblem(duplicate.entry, `${both} disagree. Keep one.`);
    }
    return value;
  }

  private readByKind(node: Schema, path: string, slot: Slot | undefined): unknown {
    if (node.kind === 'setting') return this.readSetting(node, path, slot);
    if (node.kind !== 'section') return this.readCollection(node, path, slot);
    return slot || node.whenAbsent !== null ? this.readSection(node, path, slot) : undefined;
  }

  private readCollection(node: Collection, path: string, slot: Slot | undefined): unknown {
    const items = new Map<string, unknown>();
    for (const [key, child] of slot?.children ?? []) {
      items.set(key, this.read(node.item, pathTo(node, path, key), child));
    }
    return node.kind === 'list' ? [...items.values()] : Object.fromEntries(items);
  }

  private readSection(node: Section, path: string, slot: Slot | undefined): object {
    const problemsBefore = this.findings.problems.length;
    const settings: Record<string, unknown> = {};
    for (const { key, node: child } of node.keys.values()) {
      const childPath = pathTo(node, path, key);
      const childSlot = slot?.children.get(key);
      if (slot && !childSlot && 'required' in child) this.findings.addProblem(slot.entry, `${childPath} is required.`);
      const value = this.read((!slot && node.whenAbsent?.[key]) || child, childPath, childSlot);
      if (value !== undefined) settings[key] = value;
    }

    const isEachValid = this.findings.problems.length === problemsBefore;
    const mistake = slot && isEachValid && node.check?.(settings);
    if (mistake) this.findings.addProblem(slot.entry, `${path} ${mistake}`);
    return settings;
  }

  private readSetting(node: Setting, path: string, slot: Slot | undefined): unknown {
    // A fallback is the service's own word too, so it wins over a platform's default.
    const fallback = !slot || slot.entry.source === DEFAULTS_SOURCE ? this.readFallback(node, path) : undefined;
    const written = fallback ?? (slot && this.readWritten(node, path, slot));
    const origin = written ?? { node, value: node.rule.read(node.default), source: 'default' };
    if (origin.value !== undefined) this.origins.set(path, origin);
    return origin.value;
  }

  private readWritten(node: Setting, path: string, slot: Slot): Origin | undefined {
    // The slot's node may be an alias, such as max-attempts, with a rule of its own.
    const { value, mistakes, placeholders } = readValue(slot.node as Setting, path, slot.entry, this.resolver);
    for (const mistake of mistakes) this.findings.addProblem(slot.entry, `${slot.path} ${mistake}`);
    if (mistakes.length > 0) return undefined;

    const isAlias = slot.node !== node;
    return { node, value, source: slot.entry.source, writtenAs: isAlias ? slot.path : undefined, placeholders };
  }

  private readFallback(node: Setting, path: string): Origin | undefined {
    const entry = node.fallback ? this.resolver.find(node.fallback) : undefined;
    if (!entry) return undefined;
    const { value, mistakes, placeholders } = readValue(node, path, entry, this.resolver);
    // The key is not ours, so a value that we cannot use does not stop the start.
    for (const mistake of mistakes) this.findings.addWarning(entry, `${node.fallback} is not used: it ${mistake}`);
    return mistakes.length > 0 ? undefined : { node, value, source: entry.source, placeholders };
  }
}
