import { inspect } from 'node:util';
import { causes, read } from '../core/failure/causes.js';

const MOST_CAUSES = 5;
const LONGEST_MESSAGE = 1000;
const LONGEST_STACK = 4000;

/** PostgreSQL refuses NUL and half a surrogate pair, and a job whose error it refuses would never end. */
export function storableText(text: string, longest: number): string {
  const short = text.length > longest ? `${text.slice(0, longest - 1)}…` : text;
  return short.replaceAll('\0', '\uFFFD').replaceAll(/\p{Surrogate}/gu, '\uFFFD');
}

/** Any thrown value and its causes, as text. */
export function describeError(error: unknown): string {
  try {
    const links = causes(error).slice(0, MOST_CAUSES);
    return links.map((link) => storableText(describeLink(link), LONGEST_MESSAGE)).join('; caused by ');
  } catch {
    return 'A thrown value that cannot be read';
  }
}

/** The description, then the frames of the error's own stack. */
export function describeStack(error: unknown): string {
  const stack = read(error, 'stack');
  const start = typeof stack === 'string' ? stack.indexOf('\n    at ') : -1;
  return describeError(error) + (start < 0 ? '' : storableText((stack as string).slice(start), LONGEST_STACK));
}

function describeLink(link: unknown): string {
  const [name, message, code] = ['name', 'message', 'code'].map((key) => read(link, key));
  if (typeof message !== 'string') return inspect(link, { depth: 0, breakLength: Infinity, customInspect: false });
  const kind = typeof name === 'string' && name !== 'Error' ? name : read(read(link, 'constructor'), 'name');
  return `${typeof kind === 'string' ? kind : 'Error'}: ${message || (typeof code === 'string' ? code : '')}`;
}
