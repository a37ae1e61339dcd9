import { type Lookup, resolvePlaceholders } from '../config/placeholders.js';
import { causes, propertyOf } from '../core/failure/causes.js';
import { ErrorFilter } from '../core/failure/error-filter.js';
import { retryAfterOf } from '../core/failure/retry-after.js';
import { recognize, statusOf } from '../core/failure/shapes.js';
import { readOptions, type Settings } from '../core/options/read-options.js';
import { text } from '../core/options/rules.js';
import { backoff, type BackoffSettings } from '../core/retry/backoff.js';
import { RETRY_RULES } from '../core/retry/retry.options.js';
import { RetryableErrors } from '../core/retry/retryable-errors.js';
import { JOB_METHODS } from '../nest/job-tokens.js';
import { storableText } from './storable.js';

const { maxRetries: retries, delay, multiplier, maxDelay, jitter, includes, excludes } = RETRY_RULES;
const RULES = { name: text, type: text, retries, delay, multiplier, maxDelay, jitter, includes, excludes };
const DEFAULTS = { retries: 10, delay: 3000, multiplier: 3, maxDelay: 3_600_000, jitter: '20%' };
const SHORTEST_POSTPONEMENT = 500;

type Verdict = { outcome: 'retried' | 'postponed'; waitMs: number } | { outcome: 'failed' };

/** One `@Job` method, with its options read. */
export class JobDefinition {
  /** `Class.method`. */
  readonly label: string;
  readonly type: string;
  private readonly settings: BackoffSettings & Omit<Settings<typeof RULES>, 'jitter'> & { retries: number };

  constructor(prototype: object, method: string, lookup: Lookup) {
    this.label = `${prototype.constructor.name}.${method}`;
    const written = Reflect.getMetadata(JOB_METHODS, prototype)?.get(method);
    if (!written) throw new TypeError(`${this.label} is not a job. Put @Job() on the method.`);
    const owner = `@Job on ${this.label}`;
    this.settings = { ...DEFAULTS, ...readOptions(owner, RULES, resolve(owner, written, lookup)) };
    this.type = this.settings.type ?? this.label;
  }

  nameFor(args: unknown[]): string {
    const show = (value: unknown): string => (typeof value === 'string' ? value : (JSON.stringify(value) ?? ''));
    const name = this.settings.name?.replaceAll(/%(\d+)/g, (_, position) => show(args[position]));
    return storableText(name ?? this.type, 200);
  }

  /** What becomes of a job whose attempt threw. */
  judge(error: unknown, attempt: number): Verdict {
    try {
      return this.weigh(error, attempt);
    } catch {
      // A thrown value that throws when it is read is an unknown error like any other.
      return this.weigh(undefined, attempt);
    }
  }

  private weigh(error: unknown, attempt: number): Verdict {
    if (new ErrorFilter(this.settings.excludes).matches(error)) return { outcome: 'failed' };
    const refused = causes(error).some((link) => recognize(link)?.kind === 'refusal');
    const asked = retryAfterOf(error) ?? (refused ? this.settings.delay : undefined);
    if (asked !== undefined) {
      // Never sooner than was asked for, and spread so that a backlog does not return as one wave.
      const spread = Math.random() * Math.max(asked / 5, SHORTEST_POSTPONEMENT);
      return { outcome: 'postponed', waitMs: Math.ceil(Math.max(asked, SHORTEST_POSTPONEMENT) + spread) };
    }
    if (attempt > this.settings.retries || !this.isWorthRetrying(error)) return { outcome: 'failed' };
    return { outcome: 'retried', waitMs: backoff(this.settings, attempt - 1, Math.random()) };
  }

  /** A refused credential is permanent to a caller who waits, but gets mended within a job's hours. */
  private isWorthRetrying(error: unknown): boolean {
    const telling = causes(error).find(recognize);
    const badCredential = [401, 403].includes(statusOf(telling) ?? 0) && propertyOf(telling, 'permanent') !== true;
    const included = new ErrorFilter(this.settings.includes);
    return badCredential ? included.isEmpty || included.matches(error) : new RetryableErrors(this.settings).has(error);
  }
}

function resolve(owner: string, options: unknown, lookup: Lookup): unknown {
  if (typeof options !== 'object') return options;
  const fill = (value: unknown): unknown => (typeof value === 'string' ? resolvePlaceholders(value, lookup) : value);
  try {
    return Object.fromEntries(Object.entries(options!).map(([key, value]) => [key, fill(value)]));
  } catch (cause) {
    throw new TypeError(`${owner} ${(cause as Error).message}`, { cause });
  }
}
