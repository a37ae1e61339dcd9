import { isSameName } from '../spelling.js';

interface Resilience4jKeys {
  /** Our section in which someone would write them. */
  readonly under: string;
  readonly theirs: readonly string[];
  /** The key that does the same here, if one does. */
  readonly ours?: string;
  readonly note?: string;
}

const ROOT = 'resilience';
const ANY_POLICY = 'any policy';
const POLICIES = ['retry', 'circuit-breaker', 'concurrency-limit', 'rate-limit', 'time-limit'];

/** The keys of Resilience4j that we do not take. docs/from-spring.md lists the renamed ones, and a test compares them. */
export const RESILIENCE4J_KEYS: readonly Resilience4jKeys[] = [
  { under: ROOT, theirs: ['bulkhead', 'thread-pool-bulkhead'], ours: 'concurrency-limit' },
  { under: ROOT, theirs: ['ratelimiter'], ours: 'rate-limit' },
  { under: ROOT, theirs: ['timelimiter'], ours: 'time-limit' },

  { under: ANY_POLICY, theirs: ['backends'], ours: 'instances' },
  {
    under: ANY_POLICY,
    theirs: ['configs', 'baseConfig'],
    note: 'Put defaults directly under the section, and share other settings with a YAML anchor.',
  },
  {
    under: ANY_POLICY,
    theirs: ['registerHealthIndicator', 'allowHealthIndicatorToFail'],
    note: 'Remove it: readiness shows every breaker, and never fails for a policy.',
  },
  {
    under: ANY_POLICY,
    theirs: ['eventConsumerBufferSize', 'subscribeForEvents'],
    note: 'Remove it: ResilienceEvents publishes every event, and keeps none.',
  },
  { under: ANY_POLICY, theirs: ['writableStackTraceEnabled'], note: 'Remove it: a refusal never has a stack trace.' },

  { under: 'retry', theirs: ['waitDuration'], ours: 'delay' },
  { under: 'retry', theirs: ['retryExceptions'], ours: 'includes' },
  {
    under: 'retry',
    theirs: ['exponentialBackoffMultiplier', 'enableExponentialBackoff'],
    ours: 'multiplier',
    note: 'A multiplier above 1 turns the backoff on.',
  },
  { under: 'retry', theirs: ['exponentialMaxWaitDuration'], ours: 'max-delay' },
  {
    under: 'retry',
    theirs: ['randomizedWaitFactor', 'enableRandomizedWait'],
    ours: 'jitter',
    note: 'Write a factor of 0.5 as 50%.',
  },
  { under: 'retry', theirs: ['retryExceptionPredicate'], note: 'Give @Retryable a function as its option when.' },
  { under: 'retry', theirs: ['resultPredicate'], note: 'Give @Retryable a function as its option whenResult.' },
  { under: 'retry', theirs: ['intervalBiFunction'], note: 'Shape the waits with delay, multiplier and max-delay.' },
  { under: 'retry', theirs: ['failAfterMaxAttempts'], note: 'Remove it: the caller gets the last error or result.' },

  {
    under: 'circuit-breaker',
    theirs: ['initialState'],
    ours: 'state',
    note: 'It takes auto, forced-open or forced-closed.',
  },
  {
    under: 'circuit-breaker',
    theirs: ['recordFailurePredicate', 'recordResultPredicate'],
    ours: 'record-exceptions',
    note: 'It lists errors, so throw one for a result that is a failure.',
  },
  { under: 'circuit-breaker', theirs: ['ignoreExceptionPredicate'], ours: 'ignore-exceptions' },
  {
    under: 'circuit-breaker',
    theirs: ['automaticTransitionFromOpenToHalfOpenEnabled'],
    note: 'Remove it: the first call after the wait is a probe.',
  },
  {
    under: 'circuit-breaker',
    theirs: [
      'enableExponentialBackoff',
      'exponentialBackoffMultiplier',
      'exponentialMaxWaitDurationInOpenState',
      'enableRandomizedWait',
      'randomizedWaitFactor',
    ],
    note: 'Remove it: a breaker always stays open for wait-duration-in-open-state.',
  },

  { under: 'concurrency-limit', theirs: ['maxConcurrentCalls', 'maxThreadPoolSize'], ours: 'limit' },
  { under: 'concurrency-limit', theirs: ['maxWaitDuration'], ours: 'max-wait' },
  { under: 'concurrency-limit', theirs: ['queueCapacity'], ours: 'max-queue' },
  {
    under: 'concurrency-limit',
    theirs: ['coreThreadPoolSize', 'keepAliveDuration'],
    note: 'Remove it: there is no pool of threads.',
  },

  { under: 'rate-limit', theirs: ['limitForPeriod'], ours: 'limit' },
  { under: 'rate-limit', theirs: ['limitRefreshPeriod'], ours: 'period' },
  { under: 'rate-limit', theirs: ['timeoutDuration'], ours: 'max-wait' },

  { under: 'time-limit', theirs: ['timeoutDuration'], ours: 'duration' },
  { under: 'time-limit', theirs: ['cancelRunningFuture'], note: "Remove it: the attempt's signal always aborts." },
];

/** What to write in place of `key`, if Resilience4j has it. `path` is where it stands, such as `resilience.retry`. */
export function resilience4jHint(path: string, key: string): string | undefined {
  const [, section = ROOT] = path.split('.');
  const homes = POLICIES.includes(section) ? [section, ANY_POLICY] : [section];
  const known = RESILIENCE4J_KEYS.find(({ under, theirs }) => {
    return homes.includes(under) && theirs.some((name) => isSameName(name, key));
  });
  if (!known) return undefined;

  const sentences = ["It is Resilience4j's.", known.ours && `Did you mean ${known.ours}?`, known.note];
  return sentences.filter(Boolean).join(' ');
}
