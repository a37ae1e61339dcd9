export type Lookup = (key: string) => unknown;

/** A placeholder that has no value. Its message completes a sentence that begins with where it stands. */
export class PlaceholderError extends Error {
  override readonly name = 'PlaceholderError';

  constructor(
    readonly reason: 'unset' | 'unclosed' | 'endless',
    message: string,
  ) {
    super(message);
  }
}

const DEEPEST = 32;
const LONGEST = 1024 * 1024;

/**
 * Replaces each `${key}` and `${key:default}`; both parts may hold placeholders, and `\${` is a plain `${`.
 * Text that is one placeholder and nothing else gives the value as it is, which may be a number or a list.
 */
export function resolvePlaceholders(text: string, lookup: Lookup, depth = 0): unknown {
  if (depth > DEEPEST)
    throw new PlaceholderError('endless', `has placeholders nested more than ${DEEPEST} deep.`);
  let result = '';
  let position = 0;
  for (let start = text.indexOf('${'); start >= 0; start = text.indexOf('${', position)) {
    if (text[start - 1] === '\\') {
      result += `${text.slice(position, start - 1)}\${`;
      position = start + 2;
      continue;
    }
    const { colon, end } = scan(text, start + 2);
    const key = String(resolvePlaceholders(text.slice(start + 2, colon ?? end), lookup, depth + 1)).trim();
    const value =
      lookup(key) ??
      (colon === undefined ? unset(key) : resolvePlaceholders(text.slice(colon + 1, end), lookup, depth + 1));
    if (start === 0 && end === text.length - 1) return value;
    result += text.slice(position, start) + String(value as string);
    if (result.length > LONGEST)
      throw new PlaceholderError('endless', 'has placeholders that expand to more than 1 MB.');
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
  throw new PlaceholderError(
    'unclosed',
    'has a ${ with no closing }. Close it, or write \\${ for the plain characters.',
  );
}

function unset(key: string): never {
  // What is no key may be a piece of a password.
  const name = /^[\w.-]{1,100}$/.test(key) ? key : '…';
  throw new PlaceholderError(
    'unset',
    `needs \${${name}}, which is not set. Set it, or give a default: \${${name}:value}.`,
  );
}
