// Each contender takes `work`, and returns a function that makes one guarded call of it.
const LIMIT = 100;
const TIME_LIMIT = 10_000;
const ALL = ['retry', 'limit', 'breaker', 'time'];

export const OUR_OPTIONS = {
  retry: { retry: { maxRetries: 3, delay: 100, multiplier: 2 } },
  limit: { concurrencyLimit: { limit: LIMIT, maxQueue: 1_000_000 } },
  breaker: { circuitBreaker: {} },
  time: { timeLimit: { duration: TIME_LIMIT } },
};

async function ours(work, parts) {
  const { createPipeline } = await import('nestjs-resilience-starter/core');
  const pipeline = createPipeline(Object.assign({}, ...parts.map((part) => OUR_OPTIONS[part])));
  return () => pipeline.execute(work);
}

const cockatiel = (timeoutOptions) => async (work, parts) => {
  const peer = await import('cockatiel');
  const sampling = new peer.SamplingBreaker({ threshold: 0.5, duration: 60_000, minimumRps: 0.3 });
  const policies = {
    retry: peer.retry(peer.handleAll, { maxAttempts: 3, backoff: new peer.ExponentialBackoff() }),
    limit: peer.bulkhead(LIMIT, 1_000_000),
    breaker: peer.circuitBreaker(peer.handleAll, { halfOpenAfter: 60_000, breaker: sampling }),
    time: peer.timeout(TIME_LIMIT, { strategy: peer.TimeoutStrategy.Aggressive, ...timeoutOptions }),
  };
  const policy = parts.length > 1 ? peer.wrap(...parts.map((part) => policies[part])) : policies[parts[0]];
  return () => policy.execute(work);
};

// opossum is a breaker with a time limit and a capacity built in. It has one signal for all its calls.
async function opossum(work, parts) {
  const { default: CircuitBreaker } = await import('opossum');
  const { default: pRetry } = await import('p-retry');
  const context = { signal: undefined };
  const breaker = new CircuitBreaker(() => work(context), {
    timeout: parts.includes('time') && TIME_LIMIT,
    ...(parts.includes('limit') && { capacity: LIMIT }),
    errorThresholdPercentage: 50,
    volumeThreshold: 20,
    resetTimeout: 60_000,
    autoRenewAbortController: true,
  });
  context.signal = breaker.getSignal();
  const call = parts.includes('breaker') ? () => breaker.fire() : () => work(context);
  return parts.includes('retry') ? () => pRetry(call, { retries: 3, minTimeout: 100 }) : call;
}

/** The four decorators on a provider of a booted app, with metrics on. */
async function decorated(work) {
  const { bootGuarded } = await import('./guarded-app.mjs');
  const { service } = await bootGuarded(work);
  return () => service.call();
}

/** The core's pipeline again, in a process where the same app has booted. */
async function oursBesideNest(work, parts) {
  await decorated(work);
  return ours(work, parts);
}

const CONTENDERS = {
  ours,
  decorated,
  'ours beside Nest': oursBesideNest,
  cockatiel: cockatiel({}),
  'cockatiel, tuned': cockatiel({ abortOnReturn: false }),
  'opossum + p-retry': opossum,
};

export function guard(contender, work, parts = ALL) {
  return CONTENDERS[contender](work, parts);
}
