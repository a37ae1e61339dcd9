import type { WorstCase } from '../core/engine/description.js';
import type { Policy } from '../core/engine/policy.js';
import { DESCRIPTIONS } from '../core/policy-kinds.js';
import { formatDuration } from '../core/time/duration.js';
import type { AppPipeline } from './pipeline-catalog.js';

const UNGUARDED: WorstCase = { attempts: 1, timeLimit: undefined, longest: Infinity, hasUnboundedQueue: false };
const HEADINGS = ['Method', 'Attempts', 'Time limit', 'Worst case'];

export function worstCaseTable(pipelines: AppPipeline[]): string {
  const rows = [HEADINGS, ...pipelines.map(rowOf)];
  const widthOf = (column: number): number => rows.reduce((most, row) => Math.max(most, row[column]!.length), 0);
  const widths = HEADINGS.map((_, column) => widthOf(column));
  const lines = rows.map((row) => row.map((cell, column) => cell.padEnd(widths[column]!)).join('  '));
  return ['The longest that a caller can wait:', ...lines.map((line) => line.trimEnd())].join('\n  ');
}

function rowOf({ name, policies }: AppPipeline): string[] {
  const { attempts, timeLimit, longest, hasUnboundedQueue } = policies.reduceRight(withPolicy, UNGUARDED);
  const limit = timeLimit === undefined ? 'none' : formatDuration(timeLimit);
  const queue = longest < Infinity && hasUnboundedQueue ? ' + its queue' : '';
  const warning = attempts > 1 && timeLimit === undefined ? '  <- retries with no time limit in sight' : '';
  return [name, String(attempts), limit, `${inWords(longest)}${queue}${warning}`];
}

function withPolicy(inner: WorstCase, policy: Policy): WorstCase {
  const description = DESCRIPTIONS.find(({ type }) => policy instanceof type);
  return description?.worstCase?.(policy, inner) ?? inner;
}

function inWords(ms: number): string {
  if (ms === Infinity) return 'unbounded';
  if (ms < 60_000 || ms >= 3_600_000) return formatDuration(ms);

  const allSeconds = Math.ceil(ms / 1000);
  const minutes = Math.floor(allSeconds / 60);
  const seconds = allSeconds % 60;
  return seconds === 0 ? `${minutes}m` : `${minutes}m ${seconds}s`;
}
