export const MASK = '***';

const SECRET_NAME = /passw|passphrase|pwd|secret|token|credential|[-_.]pass\b|(api|access|private)[-_.]?key/i;
const SCHEME = /^[\w:+]{1,30}:\/\//;
/** All that follows the `?` of a query, or a word such as `password=`. */
const SECRET_TAIL = /(\?(?=\w)|(?:password|pwd|secret|token)[=: ]).+/is;

/** Whether a key, a variable or a placeholder is named as secrets are. */
export function namesSecret(name: string): boolean {
  return SECRET_NAME.test(name);
}

/**
 * Text without the credentials that it may hold. No URL parser decides what they are: the URLs that end
 * up in error messages are the malformed ones, so all before the last `@` goes, and all of a query.
 */
export function maskCredentials(text: string): string {
  return maskUserInfo(text).replace(SECRET_TAIL, `$1${MASK}`);
}

function maskUserInfo(text: string): string {
  const atSign = text.lastIndexOf('@');
  if (atSign < 0 || !text.includes(':')) return text;

  const scheme = SCHEME.exec(text)?.[0] ?? '';
  // The `@` may then be inside the query, and what follows it too.
  const followsQuestionMark = text.slice(0, atSign).includes('?');
  return followsQuestionMark ? scheme + MASK : scheme + MASK + text.slice(atSign);
}

/** A line in which a user's key can neither begin another line nor steer the terminal. */
export function printable(line: string): string {
  return line.replaceAll(/\p{Cc}/gu, '\uFFFD');
}
