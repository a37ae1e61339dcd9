import { printable } from './secrets.js';

/** One mistake in the configuration. */
export interface ConfigProblem {
  /** A file and line (`application.yaml:7`), a variable's name, `forRoot({ config })` or `forRoot({ defaults })`. */
  readonly source: string;
  /** What is wrong and how to mend it. It holds no secret. */
  readonly message: string;
}

/** The configuration has mistakes. The message lists them, a line each. */
export class ResilienceConfigError extends Error {
  override readonly name = 'ResilienceConfigError';

  constructor(readonly problems: ConfigProblem[]) {
    // Line 9 comes before line 10.
    const { compare } = new Intl.Collator('en', { numeric: true });
    problems.sort((one, other) => compare(one.source, other.source));
    const lines = problems.map(({ source, message }) => printable(`  ${source} ${message}`));
    const count = problems.length === 1 ? 'a mistake' : `${problems.length} mistakes`;
    super(`The resilience configuration has ${count}:\n${lines.join('\n')}`);
    // Or a logger would print them all again, under the stack.
    Object.defineProperty(this, 'problems', { enumerable: false });
  }
}

/** @internal For a mistake after which nothing more can be read. */
export function refuse(source: string, message: string): never {
  throw new ResilienceConfigError([{ source, message }]);
}

/** @internal Throws if there are any. */
export function refuseAll(problems: ConfigProblem[]): void {
  if (problems.length > 0) throw new ResilienceConfigError(problems);
}

/** @internal What one load has found wrong so far. Mistakes are collected, so that one error can list them all. */
export class Findings {
  readonly problems: ConfigProblem[] = [];
  readonly warnings: string[] = [];

  addProblem({ source }: { source: string }, message: string): void {
    this.problems.push({ source, message });
  }

  addWarning({ source }: { source: string }, message: string): void {
    this.warnings.push(`${source} ${message}`);
  }
}
