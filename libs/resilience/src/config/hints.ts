import type { Entry } from './entry.js';
import { type Schema, stepInto } from './schema.js';
import { isSameName, kebabCase, plainName } from './spelling.js';

const POLICIES = ['retry', 'circuit-breaker', 'concurrency-limit', 'rate-limit', 'time-limit'];
const STAYS_OPEN = 'Remove it: a breaker always stays open for wait-duration-in-open-state.';

/**
 * What to say of the keys of Resilience4j that we do not take, by our section in which someone would write them.
 * docs/from-spring.md lists the renamed ones, and a test compares them.
 */
export const RESILIENCE4J_HINTS: Record<string, Record<string, string>> = {
  resilience: {
    'bulkhead, thread-pool-bulkhead': 'Did you mean concurrency-limit?',
    ratelimiter: 'Did you mean rate-limit?',
    timelimiter: 'Did you mean time-limit?',
  },
  'any policy': {
    backends: 'Did you mean instances?',
    'configs, baseConfig': 'Put defaults directly under the section, and share other settings with a YAML anchor.',
    'registerHealthIndicator, allowHealthIndicatorToFail':
      'Remove it: readiness shows every breaker, and never fails for a policy.',
    'eventConsumerBufferSize, subscribeForEvents': 'Remove it: ResilienceEvents publishes every event, and keeps none.',
    writableStackTraceEnabled: 'Remove it: a refusal never has a stack trace.',
  },
  retry: {
    waitDuration: 'Did you mean delay?',
    retryExceptions: 'Did you mean includes?',
    'exponentialBackoffMultiplier, enableExponentialBackoff':
      'Did you mean multiplier? A multiplier above 1 turns the backoff on.',
    exponentialMaxWaitDuration: 'Did you mean max-delay?',
    'randomizedWaitFactor, enableRandomizedWait': 'Did you mean jitter? Write a factor of 0.5 as 50%.',
    retryExceptionPredicate: 'Give @Retryable a function as its option when.',
    resultPredicate: 'Give @Retryable a function as its option whenResult.',
    intervalBiFunction: 'Shape the waits with delay, multiplier and max-delay.',
    failAfterMaxAttempts: 'Remove it: the caller gets the last error or result.',
  },
  'circuit-breaker': {
    initialState: 'Did you mean state? It takes auto, forced-open or forced-closed.',
    'recordFailurePredicate, recordResultPredicate':
      'Did you mean record-exceptions? It lists errors, so throw one for a result that is a failure.',
    ignoreExceptionPredicate: 'Did you mean ignore-exceptions?',
    automaticTransitionFromOpenToHalfOpenEnabled: 'Remove it: the first call after the wait is a probe.',
    'enableExponentialBackoff, exponentialBackoffMultiplier, exponentialMaxWaitDurationInOpenState': STAYS_OPEN,
    'enableRandomizedWait, randomizedWaitFactor': STAYS_OPEN,
  },
  'concurrency-limit': {
    'maxConcurrentCalls, maxThreadPoolSize': 'Did you mean limit?',
    maxWaitDuration: 'Did you mean max-wait?',
    queueCapacity: 'Did you mean max-queue?',
    'coreThreadPoolSize, keepAliveDuration': 'Remove it: there is no pool of threads.',
  },
  'rate-limit': {
    limitForPeriod: 'Did you mean limit?',
    limitRefreshPeriod: 'Did you mean period?',
    timeoutDuration: 'Did you mean max-wait?',
  },
  'time-limit': {
    timeoutDuration: 'Did you mean duration?',
    cancelRunningFuture: "Remove it: the attempt's signal always aborts.",
  },
};

/** Says that the first of a key's `parts` has no place under `node`, and what may have been meant. */
export function describeUnknownKey(node: Schema, path: string, parts: string[], entry: Entry): string {
  const [key = '', keyBelow = entry.children?.[0]?.key ?? ''] = parts;
  const known = node.kind === 'section' ? [...node.keys.values()] : [];
  // In `{ password:hunter2 }` and `{ password: a,b }` some of a secret has become a key, which must not be shown.
  const isBesideSecret = known.some(({ node }) => 'secret' in node);
  if (/[:=]/.test(key) || (entry.value === null && isBesideSecret)) {
    return `${path} has a key with no value. Put a colon and a space after a key, and quote a value with a comma.`;
  }
  return `${path}.${key} is not a setting. ${resilience4jHint(path, key) ?? ownHint(known, key, keyBelow)}`;
}

/** A key that is nearly `resilience`, with a key of ours under it. `resilience-old` is another name, and no slip. */
export function isMisspeltRoot(root: Schema, key: string, partsAfter: string[], { children = [] }: Entry): boolean {
  if (/^resilience../i.test(key) || !nearestKey(key, ['resilience'])) return false;
  const keysBelow = partsAfter.length > 0 ? partsAfter.slice(0, 1) : children.map((child) => child.key.split('.')[0]!);
  return keysBelow.some((below) => stepInto(root, below));
}

/** `path` is where the key stands, such as `resilience.retry`. */
function resilience4jHint(path: string, key: string): string | undefined {
  const [, section = 'resilience'] = path.split('.');
  const hints = { ...RESILIENCE4J_HINTS[section], ...(POLICIES.includes(section) && RESILIENCE4J_HINTS['any policy']) };
  const theirs = Object.keys(hints).find((names) => names.split(', ').some((name) => isSameName(name, key)));
  return theirs && `It is Resilience4j's. ${hints[theirs]}`;
}

function ownHint(known: { key: string; node: Schema }[], key: string, keyBelow: string): string {
  const instances = known.find((each) => each.key === 'instances')?.node;
  const isInstanceName = instances?.kind === 'instances' && stepInto(instances.item, keyBelow);
  if (isInstanceName) return `To set one name, put it under instances: instances.${key}.`;

  const names = known.map((each) => kebabCase(each.key));
  const nearest = nearestKey(key, names);
  if (nearest) return `Did you mean ${nearest}?`;

  const homes = known.filter(({ node }) => node.kind === 'section' && stepInto(node, key));
  if (homes.length > 0) return `Should it be indented under ${homes.map((home) => kebabCase(home.key)).join(' or ')}?`;
  return `Choose from ${names.join(', ')}.`;
}

/** The key that takes the fewest edits to reach, if it is near enough to be what was meant. */
function nearestKey(written: string, keys: readonly string[]): string | undefined {
  const typed = plainName(written);
  let nearest: string | undefined;
  // Two slips are always forgiven, and more in a long key.
  let editsToBeat = Math.max(3, typed.length / 2.5);
  for (const key of keys) {
    const candidate = plainName(key);
    // The edit distance is quadratic, and this spares it for a text that is far longer than any key.
    const leastEdits = Math.abs(candidate.length - typed.length);
    if (leastEdits >= editsToBeat) continue;

    const edits = editDistance(typed, candidate);
    if (edits >= editsToBeat) continue;
    nearest = key;
    editsToBeat = edits;
  }
  return nearest;
}

/** Levenshtein's. `row[j]` is the distance from what has been read of `from` to the first `j` characters of `to`. */
function editDistance(from: string, to: string): number {
  let row = Array.from({ length: to.length + 1 }, (_, index) => index);
  for (let i = 0; i < from.length; i++) {
    const nextRow = [i + 1];
    for (let j = 0; j < to.length; j++) {
      const byInserting = nextRow[j]! + 1;
      const byDeleting = row[j + 1]! + 1;
      const byReplacing = row[j]! + (from[i] === to[j] ? 0 : 1);
      nextRow.push(Math.min(byInserting, byDeleting, byReplacing));
    }
    row = nextRow;
  }
  return row[to.length]!;
}
