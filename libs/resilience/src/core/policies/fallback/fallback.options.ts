import type { PolicyOptions, SettingsOf } from '../../engine/policy.js';
import { type ErrorMatcher, errorMatchers } from '../../failure/error-filter.js';
import { callback, flag, type Rule, text } from '../../options/rules.js';

export interface FallbackOptions extends PolicyOptions {
  /** Gets the error and, on a method, that method's arguments and `this`. The caller gets what it returns or throws. */
  handler(error: unknown, ...args: never[]): unknown;
  /** Only these are answered. Default: all but permanent errors. */
  includes?: readonly ErrorMatcher[];
  /** These are never answered. */
  excludes?: readonly ErrorMatcher[];
  /** Narrows what is answered further. */
  when?(this: void, error: unknown): boolean;
  /** The handler checks before it acts, so it runs even when an effect in the call has happened or may have. */
  idempotent?: boolean;
}

export type Handler = (this: unknown, error: unknown, ...args: unknown[]) => unknown;

const handler: Rule<Handler | string> = {
  expected: "a function or a method's name",
  read: (value) => callback<Handler>().read(value) ?? (typeof value === 'string' ? text.read(value) : undefined),
};

/** What a config file can say. */
export const FALLBACK_RULES = { includes: errorMatchers, excludes: errorMatchers };

export const FALLBACK_OPTIONS = {
  label: 'Fallback',
  rules: { handler, ...FALLBACK_RULES, when: callback<(error: unknown) => boolean>(), idempotent: flag },
  defaults: {},
  required: 'handler',
} as const;

export type FallbackSettings = SettingsOf<typeof FALLBACK_OPTIONS>;
