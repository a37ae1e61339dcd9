import { MASK, maskCredentials, printable } from '../config/secrets.js';
import { causes, propertyOf } from '../core/failure/causes.js';

const LONGEST = 300;

/** What went wrong, in one line that an open route may show. */
export function publicReason(error: unknown): string {
  const texts = causes(error).map((link) => (typeof link === 'string' ? link : propertyOf(link, 'message')));
  const text = texts.find((message): message is string => typeof message === 'string' && message !== '');
  const words = (text ?? 'Failed with no message').slice(0, 10 * LONGEST).split(/\s+/);
  const masked = words
    .map(maskCredentials)
    .join(' ')
    .replace(/:\/\/[^\s"']+/g, `://${MASK}`)
    // Drivers quote the user and the database, and a mistyped URL can put the password in either.
    .replace(/(?<!\w)(["'`]).*?\1(?!\w)/g, `$1${MASK}$1`);
  return printable(masked).slice(0, LONGEST);
}
