/** Stops the start when this version of Nest does not work as the files of this folder expect. */
export function assertNest(holds: boolean, expectation: string): void {
  if (holds) return;
  throw new Error(
    `nestjs-resilience-starter cannot run on this version of Nest: it expects that ${expectation}. ` +
      'Upgrade nestjs-resilience-starter, or go back to the version of Nest that last worked.',
  );
}
