import { createHash } from 'node:crypto';
import { PermanentError } from '../failure/permanent.error.js';
import { flag, wholeNumber } from '../options/rules.js';
import type { ExecuteOptions } from './call.js';
import { option } from './options.js';

/** Lets a policy hold for each key, such as a tenant or a host, by itself. */
export interface KeyOptions {
  /** Each call then needs a key: `execute(work, { key })`. Default: false. */
  perKey?: boolean;
  /** The most keys that have a state of their own. Default: 10,000. */
  maxKeys?: number;
}

/** @internal */
export const KEY_RULES = {
  perKey: option(flag, "Holds for each key of `execute(work, { key })` by itself. A decorator's `key` sets it."),
  maxKeys: option(wholeNumber(1), 'The most keys that have a state of their own.', 10_000),
};

/** Gets a method's arguments and its `this`. */
export type KeyFunction = (...args: readonly unknown[]) => unknown;

/** A key may come from a request, and thousands are kept. */
const LONGEST_KEY = 128;

/** @internal The key of one call under the policy of this name. */
export function keyOf(policy: string, keyFunction: KeyFunction | undefined, options: ExecuteOptions = {}): string {
  const key = options.key ?? askKeyFunction(policy, keyFunction, options);
  if (typeof key === 'number') return String(key);
  if (typeof key === 'string') return key.length > LONGEST_KEY ? createHash('sha256').update(key).digest('hex') : key;

  const given = key === null ? 'null' : typeof key;
  throw new PermanentError(
    `"${policy}" holds for each key, so a call's key must be a string or a number, not ${given}.`,
  );
}

function askKeyFunction(policy: string, keyFunction: KeyFunction | undefined, { self, args }: ExecuteOptions): unknown {
  try {
    return args && keyFunction?.call(self, ...args);
  } catch (cause) {
    throw new PermanentError(`The key function of "${policy}" threw, so the call was not made.`, { cause });
  }
}
