import type { ConfigProblem } from './config.error.js';
import { type Schema, stepInto } from './schema.js';
import type { Entry } from './sources/entry.js';
import { kebabCase, nearestKey, plainName } from './spelling.js';

/** A place in the schema that something was written to. Slots form the tree of all the layers, merged. */
export interface Slot {
  readonly node: Schema;
  /** For messages, in the spelling that was used: `resilience.retry.max-attempts`. */
  readonly path: string;
  readonly entry: Entry;
  readonly layer: number;
  /** By main spelling, instance name or index. */
  readonly children: Map<string, Slot>;
  /** What else set it in the same layer, and so must agree. */
  readonly rivals: Slot[];
}

/** Merges what each source says under `resilience`, whatever its spelling. Values are judged later. */
export class Layers {
  readonly root: Slot;
  readonly problems: ConfigProblem[] = [];
  readonly warnings: string[] = [];
  /** What is written under a higher number wins. */
  layer = 0;

  constructor(schema: Schema, documents: Entry[][]) {
    this.root = this.slot(schema, 'resilience', { key: '', source: 'default' });
    for (const document of documents) {
      for (const entry of document) {
        const [first = '', ...rest] = entry.key.split('.');
        if (plainName(first) === 'resilience') this.write(this.root, rest, entry);
      }
      this.layer++;
    }
  }

  /** Puts an entry at the place that the parts of its key lead to. */
  write(slot: Slot, parts: string[], entry: Entry): void {
    if (parts.length === 0) return this.fill(slot, entry);
    const count = slot.node.kind === 'instances' ? nameLength(slot.node.item, parts, entry) : 1;
    const [name, rest] = [parts.slice(0, count).join('.'), parts.slice(count)];
    const { key, node } = stepInto(slot.node, name) ?? {};
    if (!node || key === undefined) return this.report(entry, unknownKey(slot, parts, entry));
    // A section whose lines were all commented out says nothing. An instance's name alone still declares it.
    if (entry.value === null && rest.length === 0 && node.kind !== 'setting' && slot.node.kind === 'section') {
      if ('whenAbsent' in node) this.warnings.push(`${entry.source} ${key} is empty, so it turns nothing on.`);
      return;
    }

    // A later layer adds to a section, and replaces a value or a list.
    const main = (node.kind === 'setting' && node.rule.means) || key;
    const known = slot.children.get(main);
    if (known && node.kind !== 'setting' && node.kind !== 'list') return this.write(known, rest, entry);
    const child = this.slot(node, pathTo(slot.node, slot.path, key), entry);
    if (rest.length > 0 && (node.kind === 'setting' || node.kind === 'list')) {
      return this.report(entry, `${child.path} takes a ${node.kind === 'list' ? 'list' : 'value'}, not more keys.`);
    }
    if (known?.layer === this.layer) known.rivals.push(child);
    else slot.children.set(main, child);
    this.write(child, rest, entry);
  }

  report({ source }: Entry, message: string): void {
    this.problems.push({ source, message });
  }

  private fill(slot: Slot, entry: Entry): void {
    const { node, path } = slot;
    if (node.kind === 'setting' || entry.value === null) return;
    if (!entry.children || (entry.children.length > 0 && Boolean(entry.isList) !== (node.kind === 'list'))) {
      const example = stepInto(node, 'enabled') && node.kind === 'section' ? 'enabled: false' : 'key: value';
      return this.report(entry, `${path} must be a ${node.kind === 'list' ? 'list' : `section, as in "${example}"`}.`);
    }
    for (const child of entry.children) {
      const item = node.kind === 'list' && this.slot(node.item, pathTo(node, path, child.key), child);
      if (item) slot.children.set(child.key, item);
      this.write(item || slot, item ? [] : child.key.split('.'), child);
    }
  }

  private slot(node: Schema, path: string, entry: Entry): Slot {
    return { node, path, entry, layer: this.layer, children: new Map(), rivals: [] };
  }
}

/** The path of a key under `node`, whose own path is `above`. */
export function pathTo(node: Schema, above: string, key: string): string {
  return node.kind === 'list' ? `${above}[${key}]` : `${above}.${node.kind === 'section' ? kebabCase(key) : key}`;
}

/** An instance's name takes all the dots, unless a value follows: then the last parts are its setting. */
function nameLength(instance: Schema, parts: string[], { children, isList, value }: Entry): number {
  if (children ? !isList : value === null) return parts.length;
  const isInSubsection = stepInto(instance, parts.at(-2) ?? '')?.node.kind === 'section';
  return Math.max(1, parts.length - (isInSubsection ? 2 : 1));
}

function unknownKey({ node, path }: Slot, [key = '', next]: string[], { value, children }: Entry): string {
  // In "{ password:hunter2 }" and "{ password: a,b }" some of the value has become a key.
  const steps = node.kind === 'section' ? [...node.keys.values()] : [];
  if (/[:=]/.test(key) || (value === null && steps.some((step) => 'secret' in step.node))) {
    return `${path} has a key with no value. Put a colon and a space after a key, and quote a value with a comma.`;
  }
  const mistake = `${path}.${key} is not a setting.`;
  if (stepInto(node, 'instances') && stepInto(node, next ?? children?.[0]?.key ?? '')) {
    return `${mistake} To set one name, put it under instances: instances.${key}.`;
  }
  const keys = steps.map((step) => kebabCase(step.key));
  const nearest = nearestKey(key, keys);
  if (nearest) return `${mistake} Did you mean ${nearest}?`;
  const homes = steps.filter((step) => stepInto(step.node, key) && step.node.kind === 'section');
  if (homes.length === 0) return `${mistake} Choose from ${keys.join(', ')}.`;
  return `${mistake} Should it be indented under ${homes.map((home) => kebabCase(home.key)).join(' or ')}?`;
}
