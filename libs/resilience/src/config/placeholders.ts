import { type Entry, type Environment, leaves, plainPath } from './entry.js';
import { namesSecret } from './secrets.js';

const DEEPEST_NESTING = 32;
/** What placeholders may add in all, in characters. */
const LARGEST_EXPANSION = 10_000_000;
/** With the backslash that makes it plain text, if it has one. */
const OPENING = /(\\?)\$\{/g;

export type Lookup = (key: string) => unknown;

/**
 * Replaces each `${key}` and `${key:default}`; both parts may hold placeholders, and `\${` is a plain `${`.
 * An error's message completes a sentence that begins with where the text stands. Past a limit it is a RangeError.
 */
export function resolvePlaceholders(text: string, lookup: Lookup, depth = 0): string {
  if (depth > DEEPEST_NESTING) throw new RangeError(`has placeholders nested more than ${DEEPEST_NESTING} deep.`);

  let result = '';
  let position = 0;
  for (const { 0: opening, 1: backslash, index } of text.matchAll(OPENING)) {
    const isInsideLastPlaceholder = index < position;
    if (isInsideLastPlaceholder) continue;

    result += text.slice(position, index);
    position = index + opening.length;
    if (backslash) {
      result += '${';
      continue;
    }
    const { colon, end } = findParts(text, position);
    const key = resolvePlaceholders(text.slice(position, colon ?? end), lookup, depth + 1).trim();
    const value = lookup(key);
    if (value != null) result += String(value as string);
    else if (colon !== undefined) result += resolvePlaceholders(text.slice(colon + 1, end), lookup, depth + 1);
    else throw new Error(`needs \${${key}}, which is not set. Set it, or write \${${key}:default}.`);
    position = end + 1;
  }
  return result + text.slice(position);
}

/** Where the colon before a placeholder's default is, if it has one, and its closing brace. */
function findParts(text: string, keyStart: number): { colon: number | undefined; end: number } {
  let colon: number | undefined;
  let openBraces = 1;
  for (let index = keyStart; index < text.length; index++) {
    const character = text[index];
    if (character === '{') openBraces++;
    if (character === '}') openBraces--;
    if (character === ':' && openBraces === 1) colon ??= index;
    if (openBraces === 0) return { colon, end: index };
  }
  throw new SyntaxError('has a ${ with no closing }. Close it, or write \\${ for the plain characters.');
}

/** An entry's text after its placeholders or why it has none, and what they read. */
export interface Resolved {
  text?: string | undefined;
  error?: Error;
  /** Variables and lines. */
  readonly sources: Set<string>;
  /** Some of the text came from a key that is named as secrets are. */
  holdsSecret?: boolean | undefined;
  /** The first key that was not set, so that its placeholder's default was taken. */
  unsetKey?: string | undefined;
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
    entries: Entry[],
  ) {
    this.entriesByPath = leaves(entries);
  }

  /** What holds a key's value: `app.max-size` is APP_MAX_SIZE, APP_MAXSIZE or any spelling of itself. */
  find(key: string): Entry | undefined {
    const isInCapitals = key === key.toUpperCase();
    const names = isInCapitals ? [key] : [key, asVariable(key), asVariable(plainPath(key))];
    const variable = names.find((name) => typeof this.env[name] === 'string');
    if (variable !== undefined) return { key, source: variable, text: this.env[variable], isVariable: true };

    const entry = this.entriesByPath.get(plainPath(key));
    if (!isInCapitals) return entry;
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
    // What a decorator looks up is not counted, since an app may do that any number of times.
    if (this.inProgress.length > 0) this.expansion += resolved?.text?.length ?? 0;
    if (this.expansion > LARGEST_EXPANSION) throw new RangeError('has placeholders that expand to more than 10 MB.');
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
      if (isCycle || this.inProgress.length > DEEPEST_NESTING) {
        throw new RangeError(`has a cycle of placeholders: ${this.inProgress.map(({ key }) => key).join(' -> ')}.`);
      }
      result.text = resolvePlaceholders(text, (key) => this.lookup(key, result));
    } catch (error) {
      result.error = error as Error;
    }
    this.inProgress.pop();
    this.resolved.set(entry, result);
    return result;
  }
}

function asVariable(key: string): string {
  const betweenWords = /[.-]|(?<=[a-z])(?=[A-Z])/g;
  return key.replaceAll(betweenWords, '_').toUpperCase();
}
