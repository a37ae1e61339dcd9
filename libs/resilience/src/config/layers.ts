import type { Findings } from './config.error.js';
import { describeUnknownKey, isMisspeltRoot } from './hints/unknown-key.js';
import { pathTo, type Schema, stepInto } from './schema.js';
import { DEFAULTS_SOURCE, type Entry } from './sources/entry.js';
import { PROPERTIES_LINE, USE_A_COLON } from './sources/yaml.js';
import { isSameName } from './spelling.js';

/** A place in the schema that something was written to. Slots form the tree of all the layers, merged. */
export interface Slot {
  readonly node: Schema;
  /** For messages, in the spelling that was used: `resilience.retry.max-attempts`. */
  readonly path: string;
  /** For a section, the first entry that wrote to it. For a value or a list, the one that won. */
  readonly entry: Entry;
  /** The layer of that entry. */
  readonly layer: number;
  /** By main spelling, instance name or index. */
  readonly children: Map<string, Slot>;
  /** What else set it in the same layer, and so must agree. */
  readonly duplicates: Slot[];
}

/** Merges what each source says under `resilience`, whatever its spelling. Values are judged later. */
export class Layers {
  readonly root: Slot;
  /** What is written under a higher number wins. */
  private layer = 0;

  constructor(
    schema: Schema,
    private readonly findings: Findings,
  ) {
    this.root = this.newSlot(schema, 'resilience', { key: '', source: 'default' });
  }

  /** Adds a document as a layer above those so far. */
  add(document: Entry[]): void {
    for (const entry of document) {
      const [first = '', ...rest] = entry.key.split('.');
      if (isSameName(first, 'resilience')) this.write(this.root, rest, entry);
      else if (isMisspeltRoot(this.root.node, first, rest, entry)) {
        this.findings.addProblem(entry, `${first} is not read. Did you mean resilience?`);
      }
    }
    this.layer++;
  }

  /** Puts an entry at the place under `slot` that the parts of its key lead to. */
  write(slot: Slot, parts: string[], entry: Entry): void {
    if (parts.length === 0) return this.writeChildren(slot, entry);

    const nameLength = slot.node.kind === 'instances' ? instanceNameLength(slot.node.item, parts, entry) : 1;
    const step = stepInto(slot.node, parts.slice(0, nameLength).join('.'));
    if (!step) return this.findings.addProblem(entry, describeUnknownKey(slot.node, slot.path, parts, entry));

    const { key, node } = step;
    const rest = parts.slice(nameLength);
    // A section whose lines were all commented out says nothing. An instance's name alone still declares it.
    const isBareKey = entry.value === null && rest.length === 0;
    if (isBareKey && node.kind !== 'setting' && slot.node.kind === 'section') {
      if ('whenAbsent' in node) this.findings.addWarning(entry, `${key} is empty, so it turns nothing on.`);
      return;
    }

    if (node.kind === 'setting' || node.kind === 'list') this.replace(slot, key, node, rest, entry);
    else this.write(this.sectionSlot(slot, key, node, entry), rest, entry);
  }

  /** A later layer replaces a value or a list. */
  private replace(parent: Slot, key: string, node: Schema, partsLeft: string[], entry: Entry): void {
    const slot = this.newSlot(node, pathTo(parent.node, parent.path, key), entry);
    if (partsLeft.length > 0) {
      const takes = node.kind === 'list' ? 'a list' : 'a value';
      return this.findings.addProblem(entry, `${slot.path} takes ${takes}, not more keys.`);
    }

    const mainKey = node.kind === 'setting' ? (node.rule.means ?? key) : key;
    const earlier = parent.children.get(mainKey);
    if (earlier?.layer === this.layer) earlier.duplicates.push(slot);
    else parent.children.set(mainKey, slot);
    this.writeChildren(slot, entry);
  }

  /** A later layer adds to a section. */
  private sectionSlot(parent: Slot, key: string, node: Schema, entry: Entry): Slot {
    const known = parent.children.get(key);
    if (known) return known;

    const slot = this.newSlot(node, pathTo(parent.node, parent.path, key), entry);
    if (entry.source !== DEFAULTS_SOURCE) takeOverDefaults(parent, key, slot);
    parent.children.set(key, slot);
    return slot;
  }

  private writeChildren(slot: Slot, entry: Entry): void {
    const { node, path } = slot;
    if (node.kind === 'setting' || entry.value === null) return;
    if (!entry.children || !hasShapeOf(node, entry)) {
      return this.findings.addProblem(entry, `${path} ${describeShape(node, entry)}`);
    }

    for (const child of entry.children) {
      if (node.kind === 'list') {
        const item = this.newSlot(node.item, pathTo(node, path, child.key), child);
        slot.children.set(child.key, item);
        this.writeChildren(item, child);
      } else {
        this.write(slot, child.key.split('.'), child);
      }
    }
  }

  private newSlot(node: Schema, path: string, entry: Entry): Slot {
    return { node, path, entry, layer: this.layer, children: new Map(), duplicates: [] };
  }
}

/** An instance's name takes all the dots, unless a value follows: then the last parts are its setting. */
function instanceNameLength(instance: Schema, parts: string[], { children, isList, value }: Entry): number {
  const holdsSection = children ? !isList : value === null;
  if (holdsSection) return parts.length;
  const isInSubsection = stepInto(instance, parts.at(-2) ?? '')?.node.kind === 'section';
  const settingLength = isInSubsection ? 2 : 1;
  return Math.max(1, parts.length - settingLength);
}

/** A service cannot see how a platform's defaults spell an instance, so another spelling of its name is the same. */
function takeOverDefaults(parent: Slot, name: string, slot: Slot): void {
  for (const [otherName, other] of parent.children) {
    // The defaults are the first layer, so their instances come first.
    if (other.entry.source !== DEFAULTS_SOURCE) return;
    if (!isSameName(otherName, name)) continue;
    for (const [key, child] of other.children) slot.children.set(key, child);
    parent.children.delete(otherName);
    return;
  }
}

/** `{}` and `[]` fit both a section and a list. */
function hasShapeOf(node: Schema, { children, isList = false }: Entry): boolean {
  return children?.length === 0 || isList === (node.kind === 'list');
}

function describeShape(node: Schema, { text = '' }: Entry): string {
  if (node.kind === 'list') return 'must be a list.';
  if (PROPERTIES_LINE.test(text)) return `must be a section. ${USE_A_COLON}`;
  const canBeTurnedOff = node.kind === 'section' && stepInto(node, 'enabled');
  return `must be a section, as in "${canBeTurnedOff ? 'enabled: false' : 'key: value'}".`;
}
