import { causes, read } from '../core/failure/causes.js';

const LONGEST = 300;

// Drivers quote the user, the role and the database; a mistyped URL can put a password in any of them.
const SECRETS: [RegExp, string][] = [
  [/\b([a-z][a-z\d+.-]*:\/\/)\S+/gi, '$1***'],
  [/(?<!\w)(["'`]).*\1/g, '$1***$1'],
  [/(password|pwd|secret|token|key)(=|: (?!YES\b|NO\b))\S+/gi, '$1$2***'],
];

/** What went wrong, in one line that an open route may show. */
export function publicReason(error: unknown): string {
  const texts = causes(error).map((link) => (typeof link === 'string' ? link : read(link, 'message')));
  const text = texts.find((message): message is string => typeof message === 'string' && message !== '');
  const line = (text ?? 'Failed with no message').slice(0, 10 * LONGEST).replace(/\s+/g, ' ');
  return SECRETS.reduce((masked, [secret, mask]) => masked.replace(secret, mask), line).slice(0, LONGEST);
}
