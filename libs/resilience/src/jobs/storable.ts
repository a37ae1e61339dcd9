import { inspect } from 'node:util';
import { causes, propertyOf } from '../core/failure/causes.js';

const LARGEST_BYTES = 256 * 1024;
const TOO_LARGE = 'is too large: the limit is 256 KB of JSON in all. Store the data and pass its id';
const MOST_CAUSES_DESCRIBED = 5;
const LONGEST_DESCRIPTION = 1000;

/** Stops `JSON.stringify` at the first thing that cannot be stored. */
class UnstorableError extends Error {}

/** The arguments as JSON. What would not come back the same is refused, by its position. */
export function encodeArguments(label: string, args: readonly unknown[]): string {
  // An optional parameter that was left out reads as undefined again.
  const given = args.slice(0, args.findLastIndex((value) => value !== undefined) + 1);
  // The opening bracket takes one byte, and the comma or bracket after each argument another.
  let bytesLeft = LARGEST_BYTES - 1;
  const parts = given.map((value, position) => {
    const { json, problem } = encode(value, bytesLeft - 1);
    if (json === undefined) throw new TypeError(`${label}: argument ${position} ${problem}.`);
    bytesLeft -= Buffer.byteLength(json) + 1;
    return json;
  });
  return `[${parts.join()}]`;
}

/** The value as JSON, or the problem with it. */
export function encode(value: unknown, mostBytes = LARGEST_BYTES): { json?: string; problem?: string } {
  try {
    const json = JSON.stringify(value, strictReplacer(mostBytes));
    return Buffer.byteLength(json) > mostBytes ? { problem: TOO_LARGE } : { json };
  } catch (error) {
    return { problem: error instanceof UnstorableError ? error.message : 'has a cycle, or is nested too deep' };
  }
}

/** It keeps a low estimate of the size, so that a huge value is refused before all of it has been written out. */
function strictReplacer(mostBytes: number) {
  let leastBytes = 0;
  return function (this: Record<string, unknown>, key: string): unknown {
    // From its holder, since the value that a replacer is given has been through `toJSON`.
    const item = this[key];
    const isProperty = key !== '' && !Array.isArray(this);
    if (item === undefined && isProperty) return undefined;

    const lossy = describeIfLossy(item);
    if (lossy) {
      const place = key && ` at "${key}"`;
      throw new UnstorableError(`has ${lossy}${place}, which would not come back the same from JSON`);
    }

    if (isProperty) leastBytes += key.length;
    leastBytes += typeof item === 'string' ? item.length : 1;
    if (leastBytes > mostBytes) throw new UnstorableError(TOO_LARGE);
    return item;
  };
}

/** Undefined for a value that JSON gives back as it was. */
function describeIfLossy(value: unknown): string | undefined {
  switch (typeof value) {
    case 'string':
    case 'boolean':
      return undefined;
    case 'number':
    case 'undefined':
      return Number.isFinite(value) ? undefined : String(value);
    case 'object':
      return value === null || isPlain(value) ? undefined : `a value of type ${value.constructor.name}`;
    default:
      return `a value of type ${typeof value}`;
  }
}

/** By the depth of its prototype, which holds for an object of another realm too. */
function isPlain(value: object): boolean {
  if (Array.isArray(value)) return true;
  const prototype: unknown = Object.getPrototypeOf(value);
  return prototype === null || Object.getPrototypeOf(prototype) === null;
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
  const links = causes(error).slice(0, MOST_CAUSES_DESCRIBED);
  return links.map((link) => storableText(describeLink(link), LONGEST_DESCRIPTION)).join('; caused by ');
}

function describeLink(link: unknown): string {
  const name = propertyOf(link, 'name');
  const message = propertyOf(link, 'message');
  if (typeof message !== 'string') return inspect(link, { depth: 0, showProxy: true, customInspect: false });
  // Few error classes set `name`.
  const kind = name === 'Error' ? propertyOf(propertyOf(link, 'constructor'), 'name') : name;
  return typeof kind === 'string' ? `${kind}: ${message}` : message;
}
