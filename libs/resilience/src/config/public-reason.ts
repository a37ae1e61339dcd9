import { causes, propertyOf } from '../core/failure/causes.js';
import { MASK, maskCredentials, printable } from './secrets.js';

const LONGEST_REASON = 300;
/** More is read than is shown, so that the cut does not hide what marks a secret, such as the `@` after it. */
const LONGEST_MESSAGE = 10 * LONGEST_REASON;

const URL_AFTER_SCHEME = /:\/\/[^\s"']+/g;
/** Drivers quote the user and the database, and a mistyped URL can put the password in either. */
const QUOTED_TEXT = /(?<!\w)(["'`]).*?\1(?!\w)/g;

/** What went wrong, in one line that a log or an open route may show. */
export function publicReason(error: unknown): string {
  const message = firstMessage(error) ?? 'Failed with no message';
  const words = message.slice(0, LONGEST_MESSAGE).split(/\s+/);
  const masked = words
    .map(maskCredentials)
    .join(' ')
    .replace(URL_AFTER_SCHEME, `://${MASK}`)
    .replace(QUOTED_TEXT, `$1${MASK}$1`);
  return printable(masked).slice(0, LONGEST_REASON);
}

function firstMessage(error: unknown): string | undefined {
  for (const link of causes(error)) {
    const message = typeof link === 'string' ? link : propertyOf(link, 'message');
    if (typeof message === 'string' && message !== '') return message;
  }
  return undefined;
}
