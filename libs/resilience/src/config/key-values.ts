import { PlaceholderError, resolvePlaceholders } from './placeholders.js';
import { namesSecret } from './secrets.js';
import { type Entry, type Environment, leaves, plainPath } from './sources/entry.js';

const LONGEST_CHAIN = 32;
/** What placeholders may add in all, in characters. */
const LARGEST_EXPANSION = 10_000_000;

/** What an entry's placeholders came to. */
interface Resolution {
  readonly entry: Entry;
  value?: unknown;
  error?: unknown;
  /** The variables and lines that they read. */
  readonly sources: Set<string>;
  /** Some of the value came from a key that is named as secrets are. */
  holdsSecret: boolean;
}

/** The values that placeholders read: the environment's, then those of any key in the documents. */
export class KeyValues {
  private readonly entries: Map<string, Entry>;
  private readonly resolutions = new Map<Entry, Resolution>();
  /** What is being resolved, outermost first. */
  private readonly chain: Resolution[] = [];
  private expansion = 0;

  constructor(
    private readonly env: Environment,
    documents: readonly (readonly Entry[])[],
  ) {
    const top = documents.flat();
    const capitals = top.filter(({ key, children }) => isCapitals(key) && !children);
    const all = [...leaves(top), ...capitals.map((entry) => [entry.key, entry] as const)];
    this.entries = new Map(all.filter(([, { value }]) => value !== null));
  }

  /** What holds a key's value: `app.max-size` is APP_MAX_SIZE, APP_MAXSIZE or any spelling of itself. */
  find(key: string): Entry | undefined {
    const snake = key.replaceAll(/([a-z\d])([A-Z])/g, '$1_$2').replaceAll(/[.-]/g, '_');
    const names = [key, snake.toUpperCase(), plainPath(key).replaceAll('.', '_').toUpperCase()];
    const name = names.slice(0, isCapitals(key) ? 1 : 3).find((name) => typeof this.env[name] === 'string');
    if (name !== undefined) return { key, source: name, value: this.env[name], isVariable: true };
    if (!isCapitals(key)) return this.entries.get(plainPath(key));
    // Capitals mean a variable, so neither `port: ${PORT:80}` nor `PORT: ${PORT:80}` refers to itself.
    const entry = this.entries.get(key);
    return entry === this.chain.at(-1)?.entry ? undefined : entry;
  }

  lookup(key: string): unknown {
    const entry = this.find(key);
    return entry && this.valueOf(entry);
  }

  /** An entry as plain data, with its placeholders resolved. */
  valueOf(entry: Entry): unknown {
    const { value, children, isVariable } = entry;
    if (!children && (isVariable || typeof value !== 'string' || !value.includes('${'))) return value;
    const resolution = this.resolutions.get(entry) ?? this.resolve(entry);
    if (resolution.error) throw resolution.error;
    return resolution.value;
  }

  resolutionOf(entry: Entry): Readonly<Resolution> | undefined {
    return this.resolutions.get(entry);
  }

  private resolve(entry: Entry): Resolution {
    if (this.chain.some((link) => link.entry === entry) || this.chain.length > LONGEST_CHAIN) {
      const keys = [...this.chain.slice(0, 8).map((link) => link.entry.key), entry.key].join(' -> ');
      throw new PlaceholderError(
        'endless',
        `has placeholders that form a cycle, or too long a chain: ${keys}.`,
      );
    }
    const resolution: Resolution = { entry, sources: new Set(), holdsSecret: false };
    this.chain.push(resolution);
    try {
      const pairs = entry.children?.map((child) => [child.key, this.use(child, resolution)] as const);
      if (pairs) resolution.value = entry.isList ? pairs.map(([, item]) => item) : Object.fromEntries(pairs);
      else
        resolution.value = resolvePlaceholders(entry.value as string, (key) =>
          this.substitute(key, resolution),
        );
    } catch (error) {
      resolution.error = error;
    }
    this.chain.pop();
    this.resolutions.set(entry, resolution);
    return resolution;
  }

  private substitute(key: string, into: Resolution): unknown {
    into.holdsSecret ||= namesSecret(key);
    const entry = this.find(key);
    if (!entry) return undefined;
    into.sources.add(entry.source);
    const value = this.use(entry, into);
    this.expansion += sizeOf(value, LARGEST_EXPANSION - this.expansion);
    if (this.expansion <= LARGEST_EXPANSION) return value;
    throw new PlaceholderError(
      'endless',
      'has placeholders that, with the others, expand to more than 10 MB.',
    );
  }

  private use(entry: Entry, into: Resolution): unknown {
    const value = this.valueOf(entry);
    into.holdsSecret ||= this.resolutions.get(entry)?.holdsSecret ?? false;
    // A number that would not be written back the same, such as 08006 or 1.10, stays text.
    return typeof value === 'number' && entry.typed !== String(value) ? (entry.typed ?? value) : value;
  }
}

function isCapitals(key: string): boolean {
  return /^[A-Z][A-Z\d_]*$/.test(key);
}

/** Stops counting once past `limit`: lists that hold each other can be vast. */
function sizeOf(value: unknown, limit: number): number {
  if (typeof value !== 'object' || value === null) return typeof value === 'string' ? value.length + 10 : 10;
  let size = 10;
  for (const item of limit < 0 ? [] : Object.values(value)) size += sizeOf(item, limit - size);
  return size;
}
