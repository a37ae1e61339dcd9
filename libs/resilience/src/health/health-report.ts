/** What a check says, under names of its own. It is the result of a Terminus indicator. */
export type CheckResult = Record<string, { status: string; [detail: string]: unknown }>;

/** A probe's body, in the form that Terminus gives it. */
interface HealthReport {
  status: 'ok' | 'degraded' | 'error';
  /** What passes. */
  info: CheckResult;
  /** What fails. */
  error: CheckResult;
  /** Both. */
  details: CheckResult;
}

const PASSING = ['up', 'degraded'];

export function hasKnownStatus(entry: { status?: string } | undefined): boolean {
  return entry?.status === 'down' || PASSING.includes(entry?.status ?? '');
}

/** @internal */
export function healthReport(results: CheckResult[]): HealthReport {
  const entries = results.flatMap((result) => Object.entries(result));
  const info = Object.fromEntries(entries.filter(([, entry]) => PASSING.includes(entry?.status)));
  const error = Object.fromEntries(entries.filter(([, entry]) => entry?.status === 'down'));
  return { status: overallStatus(info, error), info, error, details: { ...info, ...error } };
}

function overallStatus(info: CheckResult, error: CheckResult): HealthReport['status'] {
  if (Object.keys(error).length > 0) return 'error';
  return Object.values(info).some(({ status }) => status === 'degraded') ? 'degraded' : 'ok';
}
