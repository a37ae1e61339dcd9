import { grantFor } from '../../libs/resilience/src/core/policies/rate-limit/token-supply.js';

/** The rules of the shared limits' stores on a manual clock. test/shared-limits holds the real ones to the same. */
export function tokenStore(clock) {
  const quotas = new Map<string, any>();

  function takeFromBucket(quota, request) {
    const earliestMs = Math.max(quota.lastAt + request.intervalMs - clock.now(), request.earliestMs);
    const grant = grantFor({ ...request, earliestMs });
    quota.lastAt = clock.now() + grant.firstMs + (grant.count - 1) * request.intervalMs;
    return grant;
  }

  function takeFromWindow(quota, { wanted, limit, windowMs, sliceMs, latestMs, unreported, leastUsed }) {
    const now = clock.now();
    const book = (inMs, count) => quota.slices.push(...Array(count).fill(Math.floor((now + inMs) / sliceMs) * sliceMs));
    const usedIn = (ms) => quota.slices.filter((start) => start + windowMs - now > ms).length;
    if (unreported > 0) book(0, Math.max(unreported, leastUsed - usedIn(0)));

    quota.slices = quota.slices.filter((start) => start + windowMs > now).sort((a, b) => a - b);
    const firstMs = usedIn(0) < limit ? 0 : quota.slices.at(-limit) + windowMs - now;
    const count = firstMs <= latestMs ? Math.min(wanted, limit - usedIn(firstMs)) : 0;
    book(firstMs, count);
    return { firstMs, count, used: usedIn(0), madeAt: now };
  }

  function reserve(request) {
    const id = request.quota.join();
    if (!quotas.has(id)) quotas.set(id, { lastAt: -Infinity, slices: [] });
    return (request.kind === 'bucket' ? takeFromBucket : takeFromWindow)(quotas.get(id), request);
  }
  return { quotas, reserve };
}
