import { type Lookup, resolvePlaceholders } from '../config/placeholders.js';
import { type ErrorMatcher, errorMatchers } from '../core/failure/error-filter.js';
import { readOptions } from '../core/options/read-options.js';
import { flag, type Rule, text } from '../core/options/rules.js';
import type { BackoffSettings } from '../core/policies/retry/backoff.js';
import { RETRY_RULES } from '../core/policies/retry/retry.options.js';
import { guardedMethodsOf } from '../registry/guarded-method.js';
import { JOB_METHODS } from './api/job-methods.js';
import { DEFAULT_LANE, laneName } from './jobs-settings.js';
import { storableText } from './storable.js';

const RULES = {
  name: text,
  type: text,
  queue: laneName,
  retries: RETRY_RULES.maxRetries,
  delay: RETRY_RULES.delay,
  multiplier: RETRY_RULES.multiplier,
  maxDelay: RETRY_RULES.maxDelay,
  jitter: RETRY_RULES.jitter,
  includes: errorMatchers,
  excludes: errorMatchers,
  idempotent: flag,
};
const DEFAULTS = { retries: 10, delay: 3000, multiplier: 3, maxDelay: 3_600_000, jitter: '20%' };
const LONGEST_NAME = 200;

export interface JobSettings extends BackoffSettings {
  readonly retries: number;
  readonly includes?: readonly ErrorMatcher[] | undefined;
  readonly excludes?: readonly ErrorMatcher[] | undefined;
  /** Unset is a third value: such a job is repeated, but never an `idempotent: false` call or step of its own. */
  readonly idempotent?: boolean | undefined;
}

/** One `@Job` method, with its options read. */
export class JobDefinition {
  /** `Class.method`. */
  readonly label: string;
  readonly type: string;
  readonly lane: string;
  readonly settings: JobSettings;
  private readonly nameTemplate: string | undefined;

  /** What the config says of its type wins over the decorator. */
  constructor(prototype: object, method: string, lookup: Lookup, configOf: (type: string) => object | undefined) {
    this.label = `${prototype.constructor.name}.${method}`;
    const written: unknown = Reflect.getMetadata(JOB_METHODS, prototype)?.get(method);
    if (!written) throw new TypeError(`${this.label} is not a job. Put @Job() on the method.`);

    const owner = `@Job on ${this.label}`;
    const options = readOptions(owner, RULES, fillIn(owner, written, lookup));
    const { name, type = this.label, queue = DEFAULT_LANE, ...declared } = options;
    this.type = type;
    this.lane = queue;
    this.nameTemplate = name;
    this.settings = { ...DEFAULTS, ...declared, ...configOf(type) };
    if (this.settings.idempotent === false && isHedged(prototype, method)) {
      throw new TypeError(`${this.label} is not idempotent, so it cannot be hedged.`);
    }
  }

  nameFor(args: unknown[]): string {
    const name = this.nameTemplate?.replaceAll(/%(\d+)/g, (_, position) => asText(args[position]));
    return storableText(name ?? this.type, LONGEST_NAME);
  }
}

function isHedged(prototype: object, method: string): boolean {
  const guarded = guardedMethodsOf(prototype).find(({ key }) => key === method);
  return guarded?.declarations.some(({ kind }) => kind === 'hedge') ?? false;
}

function asText(value: unknown): string {
  return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
}

export function textUpTo(longest: number): Rule<string> {
  return {
    expected: `text of 1 to ${longest} characters`,
    read: (value) => (typeof value === 'string' && value.length <= longest ? text.read(value) : undefined),
  };
}

export function fillIn(owner: string, options: unknown, lookup: Lookup): unknown {
  if (typeof options !== 'object' || options === null) return options;
  const fill = (value: unknown): unknown => (typeof value === 'string' ? resolvePlaceholders(value, lookup) : value);
  try {
    return Object.fromEntries(Object.entries(options).map(([key, value]) => [key, fill(value)]));
  } catch (cause) {
    throw new TypeError(`${owner} ${(cause as Error).message}`, { cause });
  }
}
