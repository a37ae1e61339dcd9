import type { PolicyPipeline } from '../../core/pipeline.js';
import { backoff } from '../../core/retry/backoff.js';
import { formatDuration } from '../../core/time/duration.js';

/** Past this many retries the wait has long stopped growing, or is beyond anyone's patience. */
const RETRIES_SUMMED = 100;

/** The longest that a caller can wait, leaving aside a queue that has no `maxWait`. */
function worstCase({ retry, rateLimit, concurrencyLimit, timeLimit }: PolicyPipeline['policies']): number {
  const queueing = concurrencyLimit?.maxWait ?? 0;
  const attempt =
    (rateLimit?.settings.maxWait ?? 0) +
    (queueing < Infinity ? queueing : 0) +
    (timeLimit?.settings.duration ?? Infinity);
  if (!retry) return attempt;
  const { maxRetries, maxDuration = Infinity } = retry.settings;
  let total = attempt;
  for (let n = 0; n < Math.min(maxRetries, RETRIES_SUMMED); n++) {
    const times = n === RETRIES_SUMMED - 1 ? maxRetries - n : 1;
    total += (backoff(retry.settings, n, 1) + attempt) * times;
  }
  return Math.min(total, maxDuration + attempt);
}

function inWords(ms: number): string {
  if (ms === Infinity) return 'unbounded';
  if (ms < 60_000 || ms >= 3_600_000) return formatDuration(ms);
  const seconds = Math.ceil(ms / 1000);
  return `${Math.floor(seconds / 60)}m${seconds % 60 ? ` ${seconds % 60}s` : ''}`;
}

function row({ name, policies }: PolicyPipeline): string[] {
  const { retry, concurrencyLimit, timeLimit } = policies;
  const attempts = (retry?.settings.maxRetries ?? 0) + 1;
  const longest = worstCase(policies);
  const queue = longest < Infinity && concurrencyLimit?.maxWait === Infinity ? ' + its queue' : '';
  const flag = attempts > 1 && !timeLimit ? '  <- retries with no time limit in sight' : '';
  const limit = timeLimit ? formatDuration(timeLimit.settings.duration) : 'none';
  return [name, String(attempts), limit, `${inWords(longest)}${queue}${flag}`];
}

export function worstCaseTable(pipelines: PolicyPipeline[]): string {
  const rows = [['Method', 'Attempts', 'Time limit', 'Worst case'], ...pipelines.map(row)];
  const widths = [0, 1, 2].map((column) => rows.reduce((most, cells) => Math.max(most, cells[column]!.length), 0));
  const lines = rows.map((cells) => cells.map((cell, column) => cell.padEnd(widths[column] ?? 0)).join('  '));
  return ['The longest that a caller can wait:', ...lines].join('\n  ');
}
