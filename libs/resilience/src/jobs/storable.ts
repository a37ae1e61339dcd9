import { inspect } from 'node:util';
import { causes, propertyOf } from '../core/failure/causes.js';

const LARGEST_BYTES = 256 * 1024;
const TOO_LARGE = 'is too large: the limit is 256 KB of JSON for all the arguments. Store the data and pass its id';

/** The arguments as JSON. What would not come back the same is refused, by its position. */
export function encodeArguments(label: string, args: readonly unknown[]): string {
  // An optional parameter that was left out reads as undefined again.
  const given = args.slice(0, args.findLastIndex((value) => value !== undefined) + 1);
  let room = LARGEST_BYTES - 1;
  const parts = given.map((value, position) => {
    const { json, problem } = encode(value, room - 1);
    if (json === undefined) throw new TypeError(`${label}: argument ${position} ${problem}.`);
    room -= Buffer.byteLength(json) + 1;
    return json;
  });
  return `[${parts.join()}]`;
}

/** The value as JSON, or the problem with it. */
export function encode(value: unknown, room = LARGEST_BYTES): { json?: string; problem?: string } {
  let problem: string | undefined;
  let leastBytes = 0;
  function check(this: Record<string, unknown>, key: string): unknown {
    // From its holder, since the value that a replacer is given has been through `toJSON`.
    const item = this[key];
    if (item === undefined && key !== '' && !Array.isArray(this)) return undefined;
    leastBytes += (typeof item === 'string' ? item.length : 1) + (Array.isArray(this) ? 0 : key.length);
    const odd = oddity(item);
    if (odd) problem = `has ${odd}${key && ` at "${key}"`}, which would not come back the same from JSON`;
    else if (leastBytes > room) problem = TOO_LARGE;
    if (problem) throw new TypeError(problem);
    return item;
  }
  try {
    const json = JSON.stringify(value, check);
    return Buffer.byteLength(json) > room ? { problem: TOO_LARGE } : { json };
  } catch {
    return { problem: problem ?? 'has a cycle, or is nested too deep' };
  }
}

function oddity(value: unknown): string | undefined {
  if (value === undefined || typeof value === 'number') return Number.isFinite(value) ? undefined : String(value);
  if (value === null || typeof value === 'string' || typeof value === 'boolean' || Array.isArray(value)) return;
  if (typeof value !== 'object') return `a value of type ${typeof value}`;
  // Plain by the depth of its prototype, which holds for an object of another realm too.
  const isPlain = Object.getPrototypeOf(Object.getPrototypeOf(value) ?? Object.prototype) === null;
  return isPlain ? undefined : `a value of type ${value.constructor.name}`;
}

/** PostgreSQL refuses NUL and half a surrogate pair, and a job whose error it refuses would never end. */
export function storableText(text: string, longest: number): string {
  return text
    .slice(0, longest)
    .replaceAll('\0', '\uFFFD')
    .replaceAll(/\p{Surrogate}/gu, '\uFFFD');
}

/** Any thrown value and its first causes, as text. */
export function describeError(error: unknown): string {
  const links = causes(error).slice(0, 5);
  return links.map((link) => storableText(describeLink(link), 1000)).join('; caused by ');
}

function describeLink(link: unknown): string {
  const [name, message] = [propertyOf(link, 'name'), propertyOf(link, 'message')];
  if (typeof message !== 'string') return inspect(link, { depth: 0, showProxy: true, customInspect: false });
  // Few error classes set `name`.
  const kind = name === 'Error' ? propertyOf(propertyOf(link, 'constructor'), 'name') : name;
  return typeof kind === 'string' ? `${kind}: ${message}` : message;
}
