import { printable } from './secrets.js';

/** One mistake in the configuration. */
export interface ConfigProblem {
  /** A file and line (`application.yaml:7`), a variable's name, or `forRoot({ config })`. */
  readonly source: string;
  /** What is wrong and how to mend it. It holds no secret. */
  readonly message: string;
}

const MOST_LISTED = 100;

/** The configuration has mistakes. The message lists them, a line each. */
export class ResilienceConfigError extends Error {
  override readonly name = 'ResilienceConfigError';

  constructor(readonly problems: readonly ConfigProblem[]) {
    const lines = problems
      .slice(0, MOST_LISTED)
      .map(({ source, message }) => printable(`  ${source} ${message}`));
    if (problems.length > MOST_LISTED) lines.push(`  and ${problems.length - MOST_LISTED} more.`);
    const count = problems.length === 1 ? 'a mistake' : `${problems.length} mistakes`;
    super([`The resilience configuration has ${count}:`, ...lines].join('\n'));
  }
}

/** @internal For a mistake after which nothing more can be read. */
export function refuse(source: string, message: string): never {
  throw new ResilienceConfigError([{ source, message }]);
}
