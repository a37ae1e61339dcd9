import { publicReason } from '../warmup/public-reason.js';

type CheckResult = Record<string, { status: string; [detail: string]: unknown }>;

/** The app's own checks behind the readiness route. */
export class ReadinessChecks {
  /** @internal None of them throws, which Terminus would answer with 500. */
  readonly all: (() => Promise<CheckResult>)[] = [];

  /** `check` is a Terminus indicator function, and runs on every probe. One that throws counts as down. */
  add(check: () => CheckResult | PromiseLike<CheckResult>): void {
    const key = check.name || `check${this.all.length + 1}`;
    this.all.push(async () => {
      try {
        const result = await check();
        // Terminus passes over what it cannot read, so a check that returned `false` would count as ready.
        if (Object.values(result ?? {}).some((entry) => ['up', 'degraded', 'down'].includes(entry?.status)))
          return result;
        throw new TypeError('A readiness check must return { name: { status } }, with a status of up or down');
      } catch (error) {
        return { [key]: { status: 'down', reason: publicReason(error) } };
      }
    });
  }
}
