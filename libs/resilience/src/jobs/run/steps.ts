import { inspect } from 'node:util';
import { awaitedScopes, type Scope, scopeStorage } from '../../core/engine/scope.js';
import { PermanentError } from '../../core/failure/permanent.error.js';
import { runRecorded } from '../../core/supervise.js';
import type { ClaimedJob, StoredStep } from '../job-store.js';
import { encode } from '../storable.js';

const LONGEST_NAME = 200;

type StepWork<T> = () => T | PromiseLike<T>;

/** The attempts that some code runs under, each by its call. */
type Attempts = ReadonlyMap<object | undefined, Scope>;

const stepsByRun = new WeakMap<Scope, Steps | 'over'>();

/**
 * Inside a job, runs `work` and stores its JSON result. A later run of that job gets the result without calling `work`.
 * A step that is cut short before it is stored runs again. Outside a job, it only calls `work`.
 */
export async function step<T>(name: string, work: () => T | PromiseLike<T>): Promise<T> {
  if (typeof name !== 'string' || name === '' || name.length > LONGEST_NAME) {
    throw new PermanentError(
      `A step's name must be 1 to ${LONGEST_NAME} characters, not ${inspect(name, { depth: -1 })}.`,
    );
  }
  if (typeof work !== 'function') throw new PermanentError(`The step "${name}" needs a function, not its result.`);

  for (let scope = scopeStorage.getStore(); scope; scope = scope.outer) {
    const steps = stepsByRun.get(scope);
    if (steps instanceof Steps) return steps.run(name, work);
    if (steps && scope.refusesEffects) throw tooLate(name);
  }
  return work();
}

/** The steps of one run of a job. */
export class Steps {
  private readonly usedIn = new Map<string, Attempts>();
  private reading: Promise<Map<string, StoredStep>> | undefined;

  private constructor(
    private readonly job: ClaimedJob,
    private readonly scope: Scope,
  ) {}

  /** Call it from the run's work, before the job's method. */
  static open(job: ClaimedJob): Steps {
    const steps = new Steps(job, scopeStorage.getStore()!);
    stepsByRun.set(steps.scope, steps);
    return steps;
  }

  /** A socket that the run opened keeps its scope alive, which must not keep the job too. */
  close(): void {
    stepsByRun.set(this.scope, 'over');
  }

  async run<T>(name: string, work: StepWork<T>): Promise<T> {
    this.takeName(name);
    try {
      const finished = (await this.finished()).get(name);
      if (finished) return finished.result === undefined ? (undefined as T) : JSON.parse(finished.result);

      if (!this.scope.isAwaited) throw tooLate(name);
      return await runRecorded(work, (result) => this.save(name, result));
    } catch (error) {
      this.usedIn.delete(name);
      throw error;
    }
  }

  /** In a loop, every pass but the first would be skipped in silence. */
  private takeName(name: string): void {
    const attempts = new Map([...awaitedScopes(scopeStorage.getStore())].map((scope) => [scope.call, scope]));
    const earlier = this.usedIn.get(name);
    if (earlier && !isLaterAttempt(attempts, earlier)) {
      throw new PermanentError(`${this.job.type} has two steps named "${name}". Give each a name of its own.`);
    }
    this.usedIn.set(name, attempts);
  }

  /** Read at the first step, so that a job with none pays nothing. */
  private finished(): Promise<Map<string, StoredStep>> {
    this.reading ??= this.job.readSteps().then(byName, (error: unknown) => {
      this.reading = undefined;
      throw error;
    });
    return this.reading;
  }

  private async save(name: string, value: unknown): Promise<void> {
    const { json, problem } = value === undefined ? {} : encode(value);
    if (problem) throw new PermanentError(`The step "${name}" has run, but cannot be stored: its result ${problem}.`);

    const finished = { name, result: json };
    await this.job.saveStep(finished);
    (await this.finished()).set(name, finished);
  }
}

function tooLate(name: string): PermanentError {
  return new PermanentError(`The step "${name}" came after its run was over.`);
}

/** Whether a retry or a hedge inside the job is going through the same code again. */
function isLaterAttempt(attempts: Attempts, earlier: Attempts): boolean {
  return [...attempts].some(([call, scope]) => earlier.has(call) && earlier.get(call) !== scope);
}

/** Two runs that overlapped may each have stored a step. The first one stands. */
function byName(steps: StoredStep[]): Map<string, StoredStep> {
  return new Map(steps.reverse().map((one) => [one.name, one]));
}
