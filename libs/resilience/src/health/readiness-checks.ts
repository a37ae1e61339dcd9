import type { LoadedConfig } from '../config/load-config.js';
import { publicReason } from '../config/public-reason.js';
import { propertyOf } from '../core/failure/causes.js';
import { TimeLimitPolicy } from '../core/index.js';
import { formatDuration } from '../core/time/duration.js';

/** What a check says, under names of its own. It is the result of a Terminus indicator. */
export type CheckResult = Record<string, { status: string; [detail: string]: unknown }>;
type Check = (signal: AbortSignal) => CheckResult | PromiseLike<CheckResult>;

export const PASSING = ['up', 'degraded'];

/** The app's own checks behind the readiness route. */
export class ReadinessChecks {
  private readonly checks: { name: string; check: Check }[] = [];

  /** @internal */
  constructor(private readonly config: LoadedConfig) {}

  /**
   * `check` is a Terminus indicator function, and runs on every probe. It counts as down when it throws, and when it
   * takes longer than `health.timeout`, which also aborts its signal.
   */
  add(check: (signal: AbortSignal) => CheckResult | PromiseLike<CheckResult>): void {
    const name = check.name || `check${this.checks.length + 1}`;
    this.checks.push({ name, check });
  }

  /** @internal Runs them all at once. It never rejects. */
  run(): Promise<CheckResult[]> {
    return Promise.all(this.checks.map(({ name, check }) => this.runOne(name, check)));
  }

  private async runOne(name: string, check: Check): Promise<CheckResult> {
    const { timeout } = this.config.settings.health;
    const timeLimit = new TimeLimitPolicy({ duration: timeout });
    try {
      return validated(await timeLimit.alone.run(({ signal }) => check(signal)));
    } catch (error) {
      const reason = timeLimit.exceeded > 0 ? `No answer within ${formatDuration(timeout)}` : publicReason(error);
      const names = failingNames(error) ?? [name];
      return Object.fromEntries(names.map((failing) => [failing, { status: 'down', reason }]));
    }
  }
}

function validated(result: CheckResult | undefined): CheckResult {
  // The report passes over what it cannot read, so a check that returned `false` would count as ready.
  if (!Object.values(result ?? {}).some((entry) => ['down', ...PASSING].includes(entry?.status))) {
    throw new TypeError('A readiness check must return { name: { status } }, with a status of up or down');
  }
  // A detail that is no JSON throws here, and so costs this check rather than the whole answer.
  return JSON.parse(JSON.stringify(result));
}

/** An indicator of Terminus 10 fails by throwing an error that has its result as `causes`. */
function failingNames(error: unknown): string[] | undefined {
  const entries = Object.entries(propertyOf(error, 'causes') ?? {});
  const names = entries.filter(([, entry]) => propertyOf(entry, 'status') === 'down').map(([name]) => name);
  return names.length > 0 ? names : undefined;
}
