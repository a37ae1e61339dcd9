import { option, optionsSpec, type PolicyOptions, type SettingsOf } from '../../engine/options.js';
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

const rules = {
  handler,
  includes: option(errorMatchers, 'Only these errors are answered. Unset: all but permanent errors.'),
  excludes: option(errorMatchers, 'These errors are never answered.'),
  when: callback<(error: unknown) => boolean>(),
  idempotent: flag,
};

export const FALLBACK_OPTIONS = optionsSpec('Fallback', rules, 'handler');

export type FallbackSettings = SettingsOf<typeof FALLBACK_OPTIONS>;
