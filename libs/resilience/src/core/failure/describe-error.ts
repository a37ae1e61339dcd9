import { causes, propertyOf } from './causes.js';
import { statusOf } from './shapes.js';

const LINKS_DESCRIBED = 4;
const PLAIN_WORD = /^[\w$]{1,64}$/;

/** For logs and spans. Classes, codes and statuses only: a message may quote a URL, a query or a customer's data. */
export function describeError(error: unknown): string {
  const links = causes(error).slice(0, LINKS_DESCRIBED);
  const words = new Set(links.flatMap(wordsFor));
  return [...words].join(', ') || typeof error;
}

function wordsFor(error: unknown): string[] {
  const className = propertyOf(error, 'constructor', 'name');
  return [className, propertyOf(error, 'code'), statusOf(error)]
    .filter((word) => typeof word === 'string' || typeof word === 'number')
    .map(String)
    .filter((word) => PLAIN_WORD.test(word));
}
