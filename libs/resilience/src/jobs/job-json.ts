import { read } from '../core/failure/causes.js';

const LARGEST_BYTES = 256 * 1024;
const DEEPEST = 100;

/** The arguments as JSON. What would not come back the same is refused, by its position. */
export function encodeArguments(label: string, args: readonly unknown[]): string {
  // An optional parameter that was left out reads as undefined again.
  const given = args.slice(0, args.findLastIndex((value) => value !== undefined) + 1);
  const check = new JsonCheck(label);
  given.forEach((value, position) => check.visit(value, `argument ${position}`));
  return check.encode(given);
}

/** A result that is not JSON is dropped: the work is done, and failing the job would do it again. */
export function encodeResult(result: unknown): string | undefined {
  if (result === undefined) return undefined;
  try {
    const check = new JsonCheck('');
    check.visit(result, '');
    return check.encode(result);
  } catch {
    return undefined;
  }
}

class JsonCheck {
  private readonly ancestors = new Set<object>();
  /** Never more than the JSON's size, so that a huge value is refused before it is walked. */
  private leastBytes = 0;

  constructor(private readonly label: string) {}

  visit(value: unknown, path: string): void {
    this.leastBytes += typeof value === 'string' ? value.length + 2 : 1;
    if (this.leastBytes > LARGEST_BYTES) throw this.tooLarge();
    if (typeof value === 'string' || typeof value === 'boolean' || value === null || Number.isFinite(value)) return;
    if (typeof value !== 'object' || !isPlain(value)) throw this.refusal(path, kindOf(value));
    if (this.ancestors.has(value)) throw this.refusal(path, 'a cycle');
    if (this.ancestors.size >= DEEPEST) throw this.refusal(path, `nested more than ${DEEPEST} deep`);
    this.ancestors.add(value);
    if (Array.isArray(value)) {
      for (const [index, item] of value.entries()) this.visit(item, `${path}[${index}]`);
    } else {
      for (const [key, item] of Object.entries(value)) {
        if (item === undefined) continue;
        this.leastBytes += key.length;
        this.visit(item, `${path}.${key}`);
      }
    }
    this.ancestors.delete(value);
  }

  encode(value: unknown): string {
    const json = JSON.stringify(value);
    if (Buffer.byteLength(json) > LARGEST_BYTES) throw this.tooLarge();
    return json;
  }

  private tooLarge(): Error {
    return new RangeError(
      `${this.label}: the arguments are too large; the limit is 256 KB of JSON. Store the data and pass its id.`,
    );
  }

  private refusal(path: string, kind: string): Error {
    return new TypeError(
      `${this.label}: ${path.slice(0, 200)} is ${kind}, which would not come back the same from JSON. ` +
        'Pass text, finite numbers, booleans, null, arrays and plain objects.',
    );
  }
}

/** By the depth of its prototype, which holds for an object of another realm too. */
function isPlain(value: object): boolean {
  const prototype: object | null = Object.getPrototypeOf(value);
  return Array.isArray(value) || prototype === null || Object.getPrototypeOf(prototype) === null;
}

function kindOf(value: unknown): string {
  if (value === undefined || typeof value === 'number') return String(value);
  if (typeof value === 'bigint') return 'a BigInt';
  return typeof value === 'object' ? `an instance of ${String(read(value?.constructor, 'name'))}` : `a ${typeof value}`;
}
