import type { ConfigProblem } from './config.error.js';

/** What one load has found wrong so far. Mistakes are collected, so that one error can list them all. */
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
