import { PlaceholderError, resolvePlaceholders } from './placeholders.js';
import { namesSecret } from './secrets.js';
import { type Entry, type Environment, leaves, plainPath } from './sources/entry.js';

const LONGEST_CHAIN = 32;
/** What placeholders may add in all, in characters. */
const LARGEST_EXPANSION = 10_000_000;

/** The values that placeholders read: the environment's, then those of any key in the layers. */
export class KeyValues {
  private readonly entries = new Map<string, Entry>();
  private readonly resolved = new Map<Entry, unknown>();
  private readonly secrets = new Set<Entry>();
  /** The entries being resolved, outermost first. */
  private readonly chain: Entry[] = [];
  private expansion = 0;

  constructor(
    private readonly env: Environment,
    layers: readonly (readonly Entry[])[],
  ) {
    for (const [key, entry] of leaves(layers.flat())) {
      if (entry.value !== null) this.entries.set(indexKey(key), entry).set(plainPath(key), entry);
    }
  }

  /** What holds a key's value: `app.sms.max-size` is APP_SMS_MAX_SIZE, APP_SMS_MAXSIZE or any spelling of itself. */
  find(key: string): Entry | undefined {
    const snake = key.replaceAll(/([a-z\d])([A-Z])/g, '$1_$2').replaceAll(/[.-]/g, '_');
    const names = [key, snake.toUpperCase(), plainPath(key).replaceAll('.', '_').toUpperCase()];
    const name = names.slice(0, isCapitals(key) ? 1 : 3).find((name) => typeof this.env[name] === 'string');
    if (name === undefined) return this.entries.get(indexKey(key));
    return { key, source: name, value: this.env[name], isVariable: true };
  }

  lookup(key: string): unknown {
    const entry = this.find(key);
    return entry && this.valueOf(entry);
  }

  /** An entry as plain data, with its placeholders resolved. */
  valueOf(entry: Entry): unknown {
    const { value, children } = entry;
    if (!children && (entry.isVariable || typeof value !== 'string' || !value.includes('${'))) return value;
    if (this.resolved.has(entry)) return this.resolved.get(entry);
    if (this.chain.includes(entry) || this.chain.length > LONGEST_CHAIN) {
      const keys = [...this.chain.slice(0, 8), entry].map(({ key }) => key).join(' -> ');
      throw new PlaceholderError(`has placeholders that form a cycle, or too long a chain: ${keys}.`);
    }
    this.chain.push(entry);
    try {
      this.resolved.set(entry, this.resolve(entry));
      return this.resolved.get(entry);
    } finally {
      this.chain.pop();
    }
  }

  /** Whether a resolved entry took some of its value from a key that is named as secrets are. */
  holdsSecret(entry: Entry): boolean {
    return this.secrets.has(entry);
  }

  private resolve({ value, children, isList }: Entry): unknown {
    if (!children) return resolvePlaceholders(value as string, (key) => this.substitute(key));
    const pairs = children.map((child) => [child.key, this.textOf(child)] as const);
    return isList ? pairs.map(([, item]) => item) : Object.fromEntries(pairs);
  }

  private substitute(key: string): unknown {
    const entry = this.find(key);
    const value = entry && this.textOf(entry);
    if (namesSecret(key) || (entry && this.secrets.has(entry))) this.markSecret();
    this.expansion += sizeOf(value, LARGEST_EXPANSION - this.expansion);
    if (this.expansion > LARGEST_EXPANSION) {
      throw new PlaceholderError('has placeholders that, with those before it, expand to more than 10 MB.');
    }
    return value;
  }

  private markSecret(): void {
    for (const entry of this.chain) this.secrets.add(entry);
  }

  /** As `valueOf`, but a number that would not be written back the same (007, 1.10) stays text. */
  private textOf(entry: Entry): unknown {
    const isAltered =
      entry.typed !== undefined && typeof entry.value === 'number' && entry.typed !== String(entry.value);
    return isAltered ? entry.typed : this.valueOf(entry);
  }
}

function isCapitals(key: string): boolean {
  return !/[a-z]/.test(key);
}

// A name in capitals means a variable, or `port: ${PORT:3000}` would refer to itself.
function indexKey(key: string): string {
  return isCapitals(key) ? key : plainPath(key);
}

/** Stops counting once past `limit`: lists that hold each other can be vast. */
function sizeOf(value: unknown, limit: number): number {
  if (typeof value !== 'object' || value === null) return typeof value === 'string' ? value.length + 10 : 10;
  let size = 10;
  for (const item of limit < 0 ? [] : Object.values(value)) size += sizeOf(item, limit - size);
  return size;
}
