export const DEEPEST_NESTING = 32;

const OPENING = '${';
/** With the backslash that makes it plain text, if it has one. */
const ANY_OPENING = /\\?\$\{/g;

export type Lookup = (key: string) => unknown;

/** Where the parts of one placeholder are in its text. */
interface Placeholder {
  readonly keyStart: number;
  /** The colon before its default, if it has one. */
  readonly colon: number | undefined;
  readonly closingBrace: number;
}

/**
 * Replaces each `${key}` and `${key:default}`; both parts may hold placeholders, and `\${` is a plain `${`.
 * An error's message completes a sentence that begins with where the text stands. Past a limit it is a RangeError.
 */
export function resolvePlaceholders(text: string, lookup: Lookup, depth = 0): string {
  if (depth > DEEPEST_NESTING) throw new RangeError(`has placeholders nested more than ${DEEPEST_NESTING} deep.`);

  let result = '';
  let position = 0;
  for (const match of text.matchAll(ANY_OPENING)) {
    const isInsideLastPlaceholder = match.index < position;
    if (isInsideLastPlaceholder) continue;

    const [opening] = match;
    result += text.slice(position, match.index);
    position = match.index + opening.length;
    if (opening === OPENING) {
      const placeholder = findParts(text, position);
      result += valueOf(placeholder, text, lookup, depth);
      position = placeholder.closingBrace + 1;
    } else {
      result += OPENING;
    }
  }
  return result + text.slice(position);
}

function findParts(text: string, keyStart: number): Placeholder {
  let colon: number | undefined;
  let openBraces = 1;
  for (let index = keyStart; index < text.length; index++) {
    const character = text[index];
    if (character === '{') openBraces++;
    if (character === '}') openBraces--;
    if (character === ':' && openBraces === 1) colon ??= index;
    if (openBraces === 0) return { keyStart, colon, closingBrace: index };
  }
  throw new SyntaxError('has a ${ with no closing }. Close it, or write \\${ for the plain characters.');
}

function valueOf({ keyStart, colon, closingBrace }: Placeholder, text: string, lookup: Lookup, depth: number): string {
  const resolvePart = (from: number, to: number): string =>
    resolvePlaceholders(text.slice(from, to), lookup, depth + 1);

  const key = resolvePart(keyStart, colon ?? closingBrace).trim();
  const value = lookup(key);
  if (value != null) return String(value as string);
  if (colon !== undefined) return resolvePart(colon + 1, closingBrace);
  throw new Error(`needs \${${key}}, which is not set. Set it, or write \${${key}:default}.`);
}
