import type { Findings } from './config.error.js';
import { DEFAULTS_SOURCE, type Entry } from './entry.js';
import { describeUnknownKey, isMisspeltRoot } from './hints.js';
import { pathTo, type Schema, stepInto } from './schema.js';
import { isSameName } from './spelling.js';
import { PROPERTIES_LINE, USE_A_COLON } from './yaml.js';

/** Kubernetes sets these for each Service, and one named resilience-jobs must not stop its neighbours. */
const SERVICE_LINK_NAME = /_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP|SCTP)(_.+)?)?)$/;
const SERVICE_LINK_ADDRESS = /^(tcp|udp|sctp):\/\//;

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

  /** Adds a `RESILIENCE_*` variable, above all the documents. False when it names no section, and is ignored. */
  addVariable(name: string, text: string): boolean {
    const entry = { key: name, source: name, text, isVariable: true };
    const groupings = groupingsOf(name.toLowerCase().split(/_+/).slice(1), this.root.node);
    const ofSettings = groupings.filter(({ endsAtSetting }) => endsAtSetting).map(({ keys }) => keys);
    const ofDeclaredInstances = ofSettings.flatMap((keys) => withDeclaredInstance(keys, this.root));
    if (ofDeclaredInstances.length > 1) {
      const names = ofDeclaredInstances.map(([, , instance]) => instance).join(' and ');
      this.findings.addProblem(entry, `fits the instances ${names} alike. Rename one, or set this in a file.`);
      return true;
    }

    // A name that fits no setting is written too, which reports the key at which it goes wrong.
    const keys = ofDeclaredInstances[0] ?? ofSettings[0] ?? groupings[0]!.keys;
    // RESILIENCE_MANAGEMENT_PORT has a link's name and is also a setting's, so there the value decides.
    const isLink = SERVICE_LINK_NAME.test(name) && (ofSettings.length === 0 || SERVICE_LINK_ADDRESS.test(text));
    if (isLink || !stepInto(this.root.node, keys[0]!)) return false;
    this.write(this.root, keys, entry);
    return true;
  }

  /** Puts an entry at the place under `slot` that the parts of its key lead to. */
  private write(slot: Slot, parts: string[], entry: Entry): void {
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
    // `{}` and `[]` fit both a section and a list.
    const hasItsShape = entry.children?.length === 0 || Boolean(entry.isList) === (node.kind === 'list');
    if (!entry.children || !hasItsShape) {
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

function describeShape(node: Schema, { text = '' }: Entry): string {
  if (node.kind === 'list') return 'must be a list.';
  if (PROPERTIES_LINE.test(text)) return `must be a section. ${USE_A_COLON}`;
  const canBeTurnedOff = node.kind === 'section' && stepInto(node, 'enabled');
  return `must be a section, as in "${canBeTurnedOff ? 'enabled: false' : 'key: value'}".`;
}

/** Each way to group a variable's words into keys, as `retry`, `maxDelay`. The shortest first key comes first. */
function groupingsOf(words: string[], node: Schema): { keys: string[]; endsAtSetting: boolean }[] {
  if (words.length === 0) return [{ keys: [], endsAtSetting: node.kind === 'setting' }];

  const groupings = [];
  for (let keyLength = 1; keyLength <= words.length; keyLength++) {
    const step = stepInto(node, words.slice(0, keyLength).join('-'));
    const wordsLeft = words.slice(keyLength);
    if (!step || (step.node.kind === 'setting' && wordsLeft.length > 0)) continue;
    for (const { keys, endsAtSetting } of groupingsOf(wordsLeft, step.node)) {
      groupings.push({ keys: [step.key, ...keys], endsAtSetting });
    }
  }
  const asUnknownKey = { keys: [words.join('-')], endsAtSetting: false };
  return [...groupings, asUnknownKey];
}

/** The keys again for each instance so far that their name fits, with that name as it was declared. */
function withDeclaredInstance(keys: string[], root: Slot): string[][] {
  const [section = '', collection = '', name = '', ...setting] = keys;
  const declared = root.children.get(section)?.children.get(collection);
  if (declared?.node.kind !== 'instances') return [];
  const fitting = [...declared.children.keys()].filter((spelling) => isSameName(spelling, name));
  return fitting.map((spelling) => [section, collection, spelling, ...setting]);
}
