import { propertyOf } from '../../core/failure/causes.js';

/** A job is a call to one of the app's methods, so only the app may write one. Schedules are the app's too. */
const WRITES_A_JOB = /\/(add|update-data|priority|job-schedulers\/.+)$/;

/** A store takes larger numbers, and then fails on them at each claim of a job. */
const LIMITS = {
  concurrency: { most: 1_000_000, message: 'The concurrency can be 1,000,000 at most. 0 removes the limit.' },
  max: { most: 1_000_000, message: 'A rate limit can be 1,000,000 jobs at most.' },
  duration: { most: 86_400_000, message: "A rate limit's duration can be a day (86,400,000 ms) at most." },
  runAt: { most: Date.UTC(3000, 0), message: 'A job cannot be put off beyond the year 2999.' },
};

type Verdict = { allow: true } | { allow: false; status: 400 | 403; message: string };

/** Whether the dashboard's API may carry out a request. */
export function checkAction(route: string, body: unknown): Verdict {
  if (WRITES_A_JOB.test(route))
    return { allow: false, status: 403, message: 'Only the app adds or changes a job or a schedule.' };

  for (const [field, { most, message }] of Object.entries(LIMITS)) {
    if (Number(propertyOf(body, field)) > most) return { allow: false, status: 400, message };
  }
  return { allow: true };
}
