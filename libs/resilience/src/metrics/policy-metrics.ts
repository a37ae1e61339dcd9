import { DURATION_BUCKETS, type PolicyPipeline } from '../core/pipeline.js';
import type { PipelineCatalog } from '../nest/policies/pipeline-catalog.js';
import type { Kind, PolicyOf } from '../nest/policies/policy-kinds.js';
import { Family, histogramSamples } from './family.js';
import type { Metrics } from './metrics.js';

type Series<K extends Kind> = [name: string, help: string, read: (policy: PolicyOf<K>) => number];

const STATES = { closed: 0, open: 1, 'half-open': 2 };

/** The series with one value for each policy. Those that end in `_total` are counters. */
const BY_POLICY: { [K in Kind]?: Series<K>[] } = {
  circuitBreaker: [
    ['circuit_breaker_state', '0 closed, 1 open, 2 half-open.', ({ state }) => STATES[state]],
    ['circuit_breaker_failure_ratio', 'Share of failed calls.', ({ rates }) => rates.failureRate / 100],
    ['circuit_breaker_slow_call_ratio', 'Share of slow calls.', ({ rates }) => rates.slowCallRate / 100],
    ['circuit_breaker_slow_calls_total', 'Calls that were slow, failed or not.', ({ counts }) => counts.slow],
  ],
  concurrencyLimit: [
    ['concurrency_limit_slots', 'Calls that may run at once.', ({ limit }) => limit],
    ['concurrency_limit_active', 'Slots in use, abandoned ones too.', ({ active }) => active],
    ['concurrency_limit_queued', 'Callers waiting for a slot.', ({ queued }) => queued],
    ['concurrency_limit_abandoned', 'Slots held by work that nobody awaits.', ({ abandoned }) => abandoned],
    ['concurrency_limit_refused_total', 'Calls that the limit refused.', ({ refused }) => refused],
  ],
  rateLimit: [
    ['rate_limit_queued', 'Callers waiting for a token.', ({ queued }) => queued],
    ['rate_limit_permitted_total', 'Calls that got a token.', ({ counts }) => counts.permitted],
    ['rate_limit_refused_total', 'Calls that the limit refused.', ({ counts }) => counts.refused],
  ],
  timeLimit: [['time_limit_exceeded_total', 'Attempts that ran out of time.', ({ exceeded }) => exceeded]],
};

const RETRY_OUTCOMES = ['success', 'retried', 'exhausted', 'not_retried'] as const;
const BREAKER_OUTCOMES = ['success', 'failure', 'ignored', 'refused'] as const;
const ATTEMPTS = 'resilience_retry_attempts_total';
const BREAKER_CALLS = 'resilience_circuit_breaker_calls_total';
const DURATION = 'resilience_call_duration_seconds';
const DURATION_BOUNDS = DURATION_BUCKETS.map((ms) => ms / 1000);

export function publishPolicyMetrics(metrics: Metrics, catalog: PipelineCatalog): void {
  const { policies } = catalog;
  for (const [kind, series] of Object.entries(BY_POLICY) as [Kind, Series<Kind>[]][]) {
    for (const [name, help, read] of series) {
      metrics[name.endsWith('_total') ? 'counter' : 'gauge'](`resilience_${name}`, help, ['name'], () =>
        policies.all(kind).map((policy) => [{ name: policy.name }, read(policy)]),
      );
    }
  }

  metrics.counter(BREAKER_CALLS, 'Calls, by what they counted as.', ['name', 'outcome'], function* () {
    for (const { name, counts } of policies.all('circuitBreaker')) {
      for (const outcome of BREAKER_OUTCOMES) yield [{ name, outcome }, counts[outcome]];
    }
  });

  metrics.counter(ATTEMPTS, 'Attempts, the first too.', ['method', 'outcome'], function* () {
    for (const [method, pipelines] of catalog.byName) {
      if (!pipelines.some(({ policies }) => policies.retry)) continue;
      for (const outcome of RETRY_OUTCOMES) {
        yield [{ method, outcome }, sum(pipelines, ({ stats }) => stats.attempts[outcome])];
      }
    }
  });

  const durations = new Family(DURATION, 'How long callers waited, in all.', 'histogram', ['name']);
  metrics.publish(durations, function* () {
    for (const [name, pipelines] of catalog.byName) {
      const counts = DURATION_BOUNDS.map((_, bucket) => sum(pipelines, ({ stats }) => stats.durations[bucket]!));
      const seconds = sum(pipelines, ({ stats }) => stats.totalDuration) / 1000;
      yield* histogramSamples(DURATION, { name }, DURATION_BOUNDS, counts, seconds);
    }
  });
}

function sum(pipelines: readonly PolicyPipeline[], read: (pipeline: PolicyPipeline) => number): number {
  return pipelines.reduce((total, pipeline) => total + read(pipeline), 0);
}
