import { DEEPEST_NESTING, resolvePlaceholders } from './placeholders.js';
import { namesSecret } from './secrets.js';
import { type Entry, type Environment, leaves, plainPath } from './sources/entry.js';

/** What placeholders may add in all, in characters. */
const LARGEST_EXPANSION = 10_000_000;

/** What the placeholders of a value read. */
export interface Provenance {
  /** Variables and lines. */
  readonly sources: Set<string>;
  /** Some of the text came from a key that is named as secrets are. */
  holdsSecret?: boolean | undefined;
  /** The first key that was not set, so that its placeholder's default was taken. */
  unsetKey?: string | undefined;
}

/** An entry's text after its placeholders, or why it has none. */
export interface Resolved extends Provenance {
  text?: string | undefined;
  error?: Error;
}

/** Resolves the placeholders of entries against the environment, and then against any key of the documents. */
export class Resolver {
  private readonly entriesByPath: Map<string, Entry>;
  private readonly resolved = new Map<Entry, Resolved>();
  /** The entries that are being resolved, each for the one before it. */
  private readonly inProgress: Entry[] = [];
  private expansion = 0;

  constructor(
    private readonly env: Environment,
    documents: Entry[][],
  ) {
    this.entriesByPath = leaves(documents.flat());
  }

  /** What holds a key's value: `app.max-size` is APP_MAX_SIZE, APP_MAXSIZE or any spelling of itself. */
  find(key: string): Entry | undefined {
    const variable = variableNames(key).find((name) => typeof this.env[name] === 'string');
    if (variable !== undefined) return { key, source: variable, text: this.env[variable], isVariable: true };

    const entry = this.entriesByPath.get(plainPath(key));
    if (!isInCapitals(key)) return entry;
    // A name in capitals is a variable's, or `port: ${PORT:80}` would refer to itself.
    const isOtherKeyInCapitals = entry?.key === key && entry !== this.inProgress.at(-1);
    return isOtherKeyInCapitals ? entry : undefined;
  }

  /** A key's text. Where that came from is noted in `asker`, the result for the entry whose placeholder asks. */
  lookup(key: string, asker: Resolved = { sources: new Set() }): string | undefined {
    const entry = this.find(key);
    const resolved = entry && this.resolve(entry);
    if (resolved?.error) throw resolved.error;

    if (entry) asker.sources.add(entry.source);
    asker.holdsSecret ||= resolved?.holdsSecret || namesSecret(key);
    asker.unsetKey ??= resolved?.text === undefined ? key : resolved.unsetKey;
    this.countExpansion(resolved?.text);
    return resolved?.text;
  }

  resolve(entry: Entry): Resolved {
    const { text } = entry;
    if (entry.isVariable || !text?.includes('${')) return { text, sources: new Set() };
    const known = this.resolved.get(entry);
    if (known) return known;

    const result: Resolved = { sources: new Set() };
    const isCycle = this.inProgress.includes(entry);
    this.inProgress.push(entry);
    try {
      if (isCycle || this.inProgress.length > DEEPEST_NESTING) throw this.cycleError();
      result.text = resolvePlaceholders(text, (key) => this.lookup(key, result));
    } catch (error) {
      result.error = error as Error;
    }
    this.inProgress.pop();
    this.resolved.set(entry, result);
    return result;
  }

  private cycleError(): RangeError {
    const keys = this.inProgress.map(({ key }) => key);
    return new RangeError(`has a cycle of placeholders: ${keys.join(' -> ')}.`);
  }

  /** What a decorator looks up is not counted, since an app may do that any number of times. */
  private countExpansion(text = ''): void {
    if (this.inProgress.length > 0) this.expansion += text.length;
    if (this.expansion > LARGEST_EXPANSION) throw new RangeError('has placeholders that expand to more than 10 MB.');
  }
}

function variableNames(key: string): string[] {
  if (isInCapitals(key)) return [key];
  return [key, asVariable(key), asVariable(plainPath(key))];
}

function asVariable(key: string): string {
  const betweenWords = /[.-]|(?<=[a-z])(?=[A-Z])/g;
  return key.replaceAll(betweenWords, '_').toUpperCase();
}

function isInCapitals(key: string): boolean {
  return key === key.toUpperCase();
}
