import type { ConfigProblem } from '../config/config.error.js';
import type { LoadedConfig } from '../config/load-config.js';
import type { WorstCase } from '../core/engine/description.js';
import type { Policy } from '../core/engine/policy.js';
import { ConcurrencyLimitPolicy } from '../core/policies/concurrency-limit/concurrency-limit.policy.js';
import { RateLimitPolicy } from '../core/policies/rate-limit/rate-limit.policy.js';
import { DESCRIPTIONS } from '../core/policy-kinds.js';
import { formatDuration } from '../core/time/duration.js';

/** A guarded method or a route, with its policies in order. */
interface Guarded {
  readonly name: string;
  readonly policies: readonly Policy[];
}

const UNGUARDED: WorstCase = { attempts: 1, timeLimit: undefined, longest: Infinity, hasUnboundedQueue: false };
const HEADINGS = ['Method', 'Attempts', 'Time limit', 'Worst case'];

/** `all` are those that it may share a policy with. */
export function worstCaseOf(guarded: Guarded, all: Guarded[]): WorstCase {
  return guarded.policies.reduceRight((inside, policy) => {
    const isPacedLocally = policy instanceof RateLimitPolicy && !policy.settings.shared;
    const inner = isPacedLocally ? behindOthers(inside, policy, guarded, all) : inside;
    return DESCRIPTIONS.find(({ type }) => policy instanceof type)?.worstCase?.(policy, inner) ?? inner;
  }, UNGUARDED);
}

/** A rate limit paces again the calls that leave a queue. So another method's queue can hold this one up for as long. */
function behindOthers(inner: WorstCase, rateLimit: Policy, guarded: Guarded, all: Guarded[]): WorstCase {
  const waits = all
    .filter(({ policies }) => policies.includes(rateLimit))
    .flatMap(({ policies }) => policies.filter((policy) => policy instanceof ConcurrencyLimitPolicy))
    .filter((limit) => !guarded.policies.includes(limit))
    .map(({ settings }) => settings.maxWait);
  if (waits.includes(undefined)) return { ...inner, hasUnboundedQueue: true };
  return { ...inner, longest: inner.longest + Math.max(0, ...(waits as number[])) };
}

/** Infinity where nothing bounds the wait. */
export function boundOf({ longest, hasUnboundedQueue }: WorstCase): number {
  return hasUnboundedQueue ? Infinity : longest;
}

export function worstCaseTable(pipelines: Guarded[]): string {
  const rows = [HEADINGS, ...pipelines.map((pipeline) => rowOf(pipeline, pipelines))];
  const widthOf = (column: number): number => rows.reduce((most, row) => Math.max(most, row[column]!.length), 0);
  const widths = HEADINGS.map((_, column) => widthOf(column));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column]!)).join('  '));
  return ['The longest that a caller can wait:', ...lines.map((line) => line.trimEnd())].join('\n  ');
}

/** A mistake for each way in which one of these methods breaks `resilience.require`. */
export function unmetRequirements(methods: Guarded[], { settings, origins }: LoadedConfig): ConfigProblem[] {
  const required = settings.require;
  const problems: ConfigProblem[] = [];
  const addProblem = (key: string, breach: string): void => {
    const path = `resilience.require.${key}`;
    problems.push({ source: origins.get(path)!.source, message: `${path} ${breach}` });
  };

  for (const method of methods) {
    const worstCase = worstCaseOf(method, methods);
    if (required.timeLimit && worstCase.timeLimit === undefined) {
      addProblem('time-limit', `is true, but ${method.name} has no time limit. Give it a @TimeLimit.`);
    }
    if (required.worstCase !== false && boundOf(worstCase) > required.worstCase) {
      const breach = `the worst case of ${method.name} is ${inWords(worstCase)}`;
      addProblem('worst-case', `is ${roundedUp(required.worstCase)}, but ${breach}. ${remedyFor(worstCase)}`);
    }
  }
  return problems;
}

function remedyFor({ timeLimit, hasUnboundedQueue, attempts }: WorstCase): string {
  if (timeLimit === undefined) return 'Give it a @TimeLimit.';
  if (hasUnboundedQueue) return 'Give a max-wait to its concurrency limit, and to any other under its rate limit.';
  if (attempts > 1) return "Set its retry's max-duration, or its max-delay, which caps a Retry-After too.";
  return "Shorten its time limit, or its limits' max-wait.";
}

function rowOf(pipeline: Guarded, all: Guarded[]): string[] {
  const worstCase = worstCaseOf(pipeline, all);
  const { attempts, timeLimit } = worstCase;
  const limit = timeLimit === undefined ? 'none' : formatDuration(timeLimit);
  const warning = attempts > 1 && timeLimit === undefined ? '  <- retries with no time limit in sight' : '';
  return [pipeline.name, String(attempts), limit, inWords(worstCase) + warning];
}

function inWords({ longest, hasUnboundedQueue, plus = [] }: WorstCase): string {
  if (longest === Infinity) return 'unbounded';
  const queue = hasUnboundedQueue ? ['its queue'] : [];
  return [roundedUp(longest), ...queue, ...plus].join(' + ');
}

/** As in `9.72s` or `1h 2m 3s`. A bound must not be rounded down. */
function roundedUp(ms: number): string {
  if (ms < 1000) return `${Math.ceil(ms)}ms`;
  if (ms < 60_000) return `${Math.ceil(ms / 10) / 100}s`;

  const seconds = Math.ceil(ms / 1000);
  const parts = { h: Math.floor(seconds / 3600), m: Math.floor(seconds / 60) % 60, s: seconds % 60 };
  return Object.entries(parts)
    .flatMap(([unit, count]) => (count > 0 ? `${count}${unit}` : []))
    .join(' ');
}
