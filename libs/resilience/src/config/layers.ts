import type { ConfigProblem } from './config.error.js';
import { locate } from './locate.js';
import type { SchemaNode, Step } from './schema-node.js';
import { Slot } from './slot.js';
import type { Entry } from './sources/entry.js';
import { plainName } from './spelling.js';
import { unknownKeyAdvice } from './unknown-keys.js';

/** Merges what each source says under `resilience`, whatever its spelling. Values are judged later. */
export class Layers {
  readonly root: Slot;
  readonly problems: ConfigProblem[] = [];
  readonly warnings: string[] = [];
  private layer = 0;

  constructor(schema: SchemaNode) {
    this.root = new Slot(schema, 'resilience', 'resilience', { key: 'resilience', source: 'default' }, 0);
  }

  /** What is written from now on wins over what came before. */
  beginLayer(): void {
    this.layer++;
  }

  addDocument(entries: readonly Entry[]): void {
    this.beginLayer();
    for (const entry of entries) {
      const [first = '', ...rest] = entry.key.split('.');
      if (plainName(first) !== 'resilience') continue;
      if (rest.length > 0) this.addKey(this.root, rest.join('.'), entry);
      else this.write(this.root, [], entry);
    }
  }

  /** Puts an entry at the place that the steps lead to. */
  write(from: Slot, steps: readonly Step[], entry: Entry): void {
    const { node } = steps.at(-1) ?? from;
    const isInstance = (steps.at(-2) ?? from).node.kind === 'instances';
    // A section whose lines were all commented out says nothing. An instance's name alone still declares it.
    if (entry.value === null && node.kind !== 'setting' && !isInstance) return this.noteEmpty(steps, entry);
    let slot = from;
    for (const step of steps) {
      // The validator would drop these without a word.
      if (['constructor', 'prototype'].includes(step.key)) {
        return this.report(entry, `${slot.path}.${step.key} has a reserved name. Choose another.`);
      }
      const own = step.node === node ? entry : { key: step.key, source: entry.source };
      slot = slot.open(step, own, this.layer);
    }
    if (node.kind === 'setting' || entry.value === null) return;
    if (entry.children && (Boolean(entry.isList) === (node.kind === 'list') || entry.children.length === 0)) {
      for (const child of entry.children) this.addKey(slot, child.key, child);
    } else {
      this.report(entry, `${slot.path} must be ${shapeOf(node)}.`);
    }
  }

  report({ source }: Pick<Entry, 'source'>, message: string): void {
    this.problems.push({ source, message });
  }

  private addKey(from: Slot, key: string, entry: Entry): void {
    const holdsSection = entry.children ? !entry.isList : entry.value === null;
    const { steps, rest } = locate(from.node, key, holdsSection);
    if (rest === undefined) this.write(from, steps, entry);
    else this.report(entry, unknownKeyAdvice(from, steps, rest, entry));
  }

  private noteEmpty(steps: readonly Step[], { source }: Entry): void {
    const { node, key } = steps.at(-1) ?? {};
    if (node?.kind !== 'section' || (node.whenAbsent && Object.keys(node.whenAbsent).length === 0)) return;
    this.warnings.push(`${source} ${key} is empty, so it turns nothing on. Give it a setting, or remove it.`);
  }
}

function shapeOf(node: SchemaNode): string {
  if (node.kind === 'list') return 'a list, each entry on a line that begins with "- "';
  const canTurnOff = node.kind === 'section' && node.keys.has('enabled');
  return `a section of "key: value" lines${canTurnOff ? ', such as "enabled: false"' : ''}`;
}
