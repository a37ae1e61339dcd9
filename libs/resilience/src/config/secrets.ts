export const MASK = '***';

/** Whether a key, a variable or a placeholder is named as secrets are. */
export function namesSecret(name: string): boolean {
  return /passw|passphrase|pwd|secret|token|credential|[-_.]pass\b|(api|access|private)[-_.]?key/i.test(name);
}

/**
 * Text without the credentials that it may hold. No URL parser decides what they are: the URLs that end
 * up in error messages are the malformed ones, so all before the last `@` goes, and all of a query.
 */
export function maskCredentials(text: string): string {
  const scheme = /^[\w:+]{1,30}:\/\//.exec(text)?.[0] ?? '';
  const at = text.includes(':') ? text.lastIndexOf('@') : -1;
  const query = text.indexOf('?');
  if (query >= 0 && query < at) return scheme + MASK;
  const rest = at < 0 ? text : `${scheme}${MASK}${text.slice(at)}`;
  return rest.replace(/(\?(?=\w)|(?:password|pwd|secret|token)[=: ]).+/is, `$1${MASK}`);
}

/** A line in which a user's key can neither begin another line nor steer the terminal. */
export function printable(line: string): string {
  return line.replaceAll(/\p{Cc}/gu, '\uFFFD');
}
