import { read } from '../core/failure/causes.js';
import { publicReason } from '../warmup/public-reason.js';

type CheckResult = Record<string, { status: string; [detail: string]: unknown }>;

/** A Terminus indicator function, such as `() => ({ cache: { status: 'up' } })`. */
export type ReadinessCheck = () => CheckResult | PromiseLike<CheckResult>;

const STATUSES = new Set<unknown>(['up', 'degraded', 'down']);

/** The checks behind the readiness route. */
export class ReadinessChecks {
  /** @internal None of them throws, which Terminus would answer with 500. */
  readonly all: (() => Promise<CheckResult>)[] = [];

  /** `check` runs on every probe. One that throws counts as down. */
  add(check: ReadinessCheck): void {
    if (typeof check !== 'function') {
      throw new TypeError(
        "ReadinessChecks.add takes a function, such as () => ({ cache: { status: 'up' } }).",
      );
    }
    const key = check.name || `check${this.all.length + 1}`;
    this.all.push(async () => {
      try {
        return validated(await check());
      } catch (error) {
        return { [key]: { status: 'down', reason: publicReason(error) } };
      }
    });
  }
}

/** Terminus passes over what it cannot read, so a check that returned `false` would count as ready. */
function validated(result: CheckResult | undefined): CheckResult {
  const entries = Object.values(result ?? {});
  if (entries.length > 0 && entries.every((entry) => STATUSES.has(read(entry, 'status')))) return result!;
  throw new TypeError('A readiness check must return { name: { status } }, with a status of up or down');
}
