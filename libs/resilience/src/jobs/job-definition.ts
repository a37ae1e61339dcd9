import { type Lookup, resolvePlaceholders } from '../config/placeholders.js';
import { causes, read } from '../core/failure/causes.js';
import { ErrorFilter } from '../core/failure/error-filter.js';
import { retryAfterOf } from '../core/failure/retry-after.js';
import { recognize, statusOf } from '../core/failure/shapes.js';
import { readOptions } from '../core/options/read-options.js';
import { text } from '../core/options/rules.js';
import { backoff, type BackoffSettings } from '../core/retry/backoff.js';
import { RETRY_RULES } from '../core/retry/retry.options.js';
import { RetryableErrors } from '../core/retry/retryable-errors.js';
import { jobMethodsOf } from '../nest/job-tokens.js';
import { storableText } from './stored-text.js';

const { maxRetries, delay, multiplier, maxDelay, jitter, includes, excludes } = RETRY_RULES;
const RULES = { name: text, type: text, retries: maxRetries, delay, multiplier, maxDelay, jitter, includes, excludes };
const DEFAULTS = { retries: 10, delay: 3000, multiplier: 3, maxDelay: 3_600_000, jitter: '20%' };

const LONGEST_NAME = 200;
const SHORTEST_POSTPONEMENT = 500;

/** What becomes of a job whose attempt threw. */
export type Verdict = { outcome: 'retried' | 'postponed'; waitMs: number } | { outcome: 'failed' };

/** One `@Job` method, with its options read. */
export class JobDefinition {
  /** `Class.method`. */
  readonly label: string;
  readonly type: string;
  private readonly settings: BackoffSettings & { retries: number; name?: string };
  private readonly retryable: RetryableErrors;
  private readonly includes: ErrorFilter;
  private readonly excludes: ErrorFilter;

  constructor(
    prototype: object,
    readonly method: string,
    lookup: Lookup,
  ) {
    this.label = `${prototype.constructor.name}.${method}`;
    const written = jobMethodsOf(prototype)?.get(method);
    if (!written) throw new TypeError(`${this.label} is not a job. Put @Job() on the method.`);
    const owner = `@Job on ${this.label}`;
    const options = readOptions(owner, RULES, typeof written === 'object' ? resolve(owner, written, lookup) : written);
    this.type = options.type ?? this.label;
    this.settings = { ...DEFAULTS, ...options };
    this.retryable = new RetryableErrors(options);
    this.includes = new ErrorFilter(options.includes);
    this.excludes = new ErrorFilter(options.excludes);
  }

  nameFor(args: unknown[]): string {
    const name = this.settings.name?.replaceAll(/%(\d+)/g, (_, position: string) => {
      const value = args[Number(position)];
      return typeof value === 'string' ? value : (JSON.stringify(value) ?? '');
    });
    return storableText(name ?? this.type, LONGEST_NAME);
  }

  judge(error: unknown, attempt: number): Verdict {
    try {
      if (this.excludes.matches(error)) return { outcome: 'failed' };
      const waitMs = this.postponement(error);
      if (waitMs !== undefined) return { outcome: 'postponed', waitMs };
      if (!this.isWorthRetrying(error)) return { outcome: 'failed' };
    } catch {
      // A thrown value that throws when it is read is an unknown error like any other.
    }
    if (attempt > this.settings.retries) return { outcome: 'failed' };
    return { outcome: 'retried', waitMs: backoff(this.settings, attempt - 1, Math.random()) };
  }

  /** Never sooner than was asked for, and spread so that a backlog does not return as one wave. */
  private postponement(error: unknown): number | undefined {
    const refused = causes(error).some((link) => recognize(link)?.kind === 'refusal');
    const asked = retryAfterOf(error) ?? (refused ? this.settings.delay : undefined);
    if (asked === undefined) return undefined;
    const least = Math.max(asked, SHORTEST_POSTPONEMENT);
    return Math.ceil(least + Math.random() * Math.max(least / 5, SHORTEST_POSTPONEMENT));
  }

  /** A refused credential is permanent to a caller who waits, but gets mended within a job's hours. */
  private isWorthRetrying(error: unknown): boolean {
    const telling = causes(error).find(recognize);
    const badCredential = [401, 403].includes(statusOf(telling) ?? 0) && read(telling, 'permanent') !== true;
    return badCredential ? this.includes.isEmpty || this.includes.matches(error) : this.retryable.has(error);
  }
}

function resolve(owner: string, options: object, lookup: Lookup): object {
  return Object.fromEntries(
    Object.entries(options).map(([key, value]: [string, unknown]) => {
      if (typeof value !== 'string' || key === 'name' || key === 'type') return [key, value];
      try {
        return [key, resolvePlaceholders(value, lookup)];
      } catch (error) {
        throw new TypeError(`${owner}: ${key} ${(error as Error).message}`, { cause: error });
      }
    }),
  );
}
