import { inspect } from 'node:util';
import { causes, propertyOf } from '../core/failure/causes.js';

const LARGEST_BYTES = 256 * 1024;
const TOO_LARGE = 'is too large: the limit is 256 KB of JSON in all. Store the data and pass its id';
const DEEPEST = 1000;
const TOO_DEEP = 'has a cycle, or is nested too deep';
const LONGEST_KEY_SHOWN = 100;
const MOST_CAUSES_DESCRIBED = 5;
const LONGEST_DESCRIPTION = 1000;

type Encoded = { json?: string; problem?: string };

/** Stops the encoding at the first thing that cannot be stored. */
class UnstorableError extends Error {}

/** The arguments as JSON. What would not come back the same is refused, by its position. */
export function encodeArguments(label: string, args: readonly unknown[]): string {
  // An optional parameter that was left out reads as undefined again.
  const given = args.slice(0, args.findLastIndex((value) => value !== undefined) + 1);
  // The opening bracket takes one byte, and the comma or bracket after each argument another.
  let bytesLeft = LARGEST_BYTES - 1;
  const parts = given.map((value, position) => {
    const { json, problem } = encodeWithin(bytesLeft - 1, value);
    if (json === undefined) throw new TypeError(`${label}: argument ${position} ${problem}.`);
    bytesLeft -= Buffer.byteLength(json) + 1;
    return json;
  });
  return `[${parts.join()}]`;
}

/** The value as JSON, or the problem with it. Undefined has neither. */
export function encode(value: unknown): Encoded {
  return value === undefined ? {} : encodeWithin(LARGEST_BYTES, value);
}

function encodeWithin(mostBytes: number, value: unknown): Encoded {
  try {
    const json = toJson(value, mostBytes);
    return Buffer.byteLength(json) > mostBytes ? { problem: TOO_LARGE } : { json };
  } catch (error) {
    return { problem: error instanceof UnstorableError ? error.message : 'cannot be read' };
  }
}

/**
 * Checks each part before it writes it. `JSON.stringify` would call `toJSON` before any replacer, and so expand a
 * Buffer to eight times its size.
 */
function toJson(root: unknown, mostBytes: number): string {
  const ancestors = new Set<object>();
  let leastBytes = 0;

  function write(value: unknown, key?: string | number): string {
    const lossy = describeIfLossy(value);
    if (lossy) {
      const place = key === undefined ? '' : ` at "${String(key).slice(0, LONGEST_KEY_SHOWN)}"`;
      throw new UnstorableError(`has ${lossy}${place}, which would not come back the same from JSON`);
    }
    leastBytes += typeof value === 'string' ? value.length + 1 : 1;
    if (leastBytes > mostBytes) throw new UnstorableError(TOO_LARGE);
    if (typeof value !== 'object' || value === null) return JSON.stringify(value);

    if (ancestors.has(value) || ancestors.size === DEEPEST) throw new UnstorableError(TOO_DEEP);
    ancestors.add(value);
    // Unlike `map`, `from` visits holes.
    const json = Array.isArray(value) ? `[${Array.from(value, write).join()}]` : writeObject(value);
    ancestors.delete(value);
    return json;
  }

  function writeObject(object: object): string {
    const properties: string[] = [];
    for (const key of Object.keys(object)) {
      const value: unknown = Reflect.get(object, key);
      if (value !== undefined) properties.push(`${write(key)}:${write(value, key)}`);
    }
    return `{${properties.join()}}`;
  }

  return write(root);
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

/** Any thrown value and its first causes, with their messages. It is for a job's history, and never for the log. */
export function errorAsText(error: unknown): string {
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
