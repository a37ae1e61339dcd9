import { namesSecret } from './secrets.js';
import { type Entry, type Environment, leaves, plainPath } from './sources/entry.js';

const DEEPEST = 32;
/** What placeholders may add in all, in characters. */
const LARGEST_EXPANSION = 10_000_000;

export type Lookup = (key: string) => unknown;

/**
 * Replaces each `${key}` and `${key:default}`; both parts may hold placeholders, and `\${` is a plain `${`.
 * An error's message completes a sentence that begins with where the text stands. Past a limit it is a RangeError.
 */
export function resolvePlaceholders(text: string, lookup: Lookup, depth = 0): string {
  if (depth > DEEPEST) throw new RangeError(`has placeholders nested more than ${DEEPEST} deep.`);
  const resolve = (from: number, to: number): string => resolvePlaceholders(text.slice(from, to), lookup, depth + 1);
  let [result, position] = ['', 0];
  for (const { 0: opening, index } of text.matchAll(/\\?\$\{/g)) {
    if (index < position) continue;
    result += text.slice(position, index);
    position = index + opening.length;
    if (opening !== '${') {
      result += '${';
      continue;
    }
    const { colon, end } = scan(text, position);
    const key = resolve(position, colon ?? end).trim();
    const value = lookup(key) ?? (colon === undefined ? undefined : resolve(colon + 1, end));
    if (value === undefined)
      throw new Error(`needs \${${key}}, which is not set. Set it, or write \${${key}:default}.`);
    result += String(value as string);
    position = end + 1;
  }
  return result + text.slice(position);
}

/** Finds a placeholder's closing brace, and the colon before its default. */
function scan(text: string, from: number): { colon: number | undefined; end: number } {
  let colon: number | undefined;
  for (let index = from, open = 1; index < text.length; index++) {
    if (text[index] === '{') open++;
    else if (text[index] === ':' && open === 1) colon ??= index;
    else if (text[index] === '}' && --open === 0) return { colon, end: index };
  }
  throw new SyntaxError('has a ${ with no closing }. Close it, or write \\${ for the plain characters.');
}

/** An entry's text after its placeholders, or why it has none. */
export interface Resolved {
  text?: string | undefined;
  error?: Error;
  /** The variables and lines that they read. */
  readonly sources: Set<string>;
  /** Some of the text came from a key that is named as secrets are. */
  holdsSecret?: boolean | undefined;
}

/** Resolves entries against the environment, and then against any key of the documents. */
export class Resolver {
  private readonly entries: Map<string, Entry>;
  private readonly resolved = new Map<Entry, Resolved>();
  private readonly chain: Entry[] = [];
  private expansion = 0;

  constructor(
    private readonly env: Environment,
    documents: Entry[][],
  ) {
    this.entries = leaves(documents.flat());
  }

  /** What holds a key's value: `app.max-size` is APP_MAX_SIZE, APP_MAXSIZE or any spelling of itself. */
  find(key: string): Entry | undefined {
    const path = plainPath(key);
    const asVariable = (name: string): string => name.replaceAll(/[.-]|(?<=[a-z])(?=[A-Z])/g, '_').toUpperCase();
    // A name in capitals is a variable's, or `port: ${PORT:80}` would refer to itself.
    const isCapitals = key === key.toUpperCase();
    const names = isCapitals ? [key] : [key, asVariable(key), asVariable(path)];
    const name = names.find((name) => typeof this.env[name] === 'string');
    if (name !== undefined) return { key, source: name, text: this.env[name], isVariable: true };
    const entry = this.entries.get(path);
    return isCapitals && (entry?.key !== key || entry === this.chain.at(-1)) ? undefined : entry;
  }

  /** A key's text. What its own placeholders read is noted in `into`. */
  lookup(key: string, into: Resolved = { sources: new Set() }): string | undefined {
    const entry = this.find(key);
    const { text, error, holdsSecret }: Partial<Resolved> = entry ? this.resolve(entry) : {};
    if (error) throw error;
    if (entry) into.sources.add(entry.source);
    into.holdsSecret ||= holdsSecret || namesSecret(key);
    if (this.chain.length > 0) this.expansion += text?.length ?? 0;
    if (this.expansion > LARGEST_EXPANSION) throw new RangeError('has placeholders that expand to more than 10 MB.');
    return text;
  }

  resolve(entry: Entry): Resolved {
    if (entry.isVariable || !entry.text?.includes('${')) return { text: entry.text, sources: new Set() };
    if (this.resolved.has(entry)) return this.resolved.get(entry)!;
    const result: Resolved = { sources: new Set() };
    this.chain.push(entry);
    try {
      if (this.chain.indexOf(entry) < this.chain.length - 1 || this.chain.length > DEEPEST) {
        throw new RangeError(`has a cycle of placeholders: ${this.chain.map(({ key }) => key).join(' -> ')}.`);
      }
      result.text = resolvePlaceholders(entry.text, (key) => this.lookup(key, result));
    } catch (error) {
      result.error = error as Error;
    }
    this.chain.pop();
    this.resolved.set(entry, result);
    return result;
  }
}
