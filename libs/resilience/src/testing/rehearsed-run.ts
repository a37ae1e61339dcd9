import { AsyncLocalStorage } from 'node:async_hooks';
import type { ExecuteOptions, Work } from '../core/engine/call.js';
import { type Interceptor, type Proceed, rehearsal } from '../core/engine/interceptor.js';
import { standIn } from '../core/failure/stand-ins.js';
import { loseReply, refusal, serverError } from '../core/policies/chaos/faults.js';
import { WorkerProcess } from './worker-process.js';

const runStorage = new AsyncLocalStorage<RehearsedRun>();
const runsUnderWay: RehearsedRun[] = [];

/** A server that was started before the rehearsal handles its requests outside any run's async context. */
const INTERCEPTOR: Interceptor = {
  intercept: (...call) => (runStorage.getStore() ?? runsUnderWay.at(-1)!).intercept(...call),
};

/** One run of a test's body. It lists every fault that it could have met, and meets the one that it was given. */
export class RehearsedRun implements Interceptor {
  /** In the order reached. Each is a phrase, such as "a lost reply at the 1st call of Cards.charge". */
  readonly reached = new Set<string>();
  private readonly callsByName = new Map<string, number>();

  constructor(readonly fault: string | undefined) {}

  /** Call `end` afterwards, whatever comes of it. */
  async start(scenario: () => unknown): Promise<void> {
    runsUnderWay.push(this);
    rehearsal.interceptor = INTERCEPTOR;
    await runStorage.run(this, scenario);
  }

  end(): void {
    runsUnderWay.splice(runsUnderWay.indexOf(this), 1);
    if (runsUnderWay.length === 0) rehearsal.interceptor = undefined;
  }

  intercept<T>(name: string, work: Work<T>, options: ExecuteOptions | undefined, proceed: Proceed<T>): Promise<T> {
    const worker = WorkerProcess.current();
    if (worker?.hasCrashed) return worker.crash();
    // What the body left running is no part of a later run.
    if (!runsUnderWay.includes(this)) return proceed(work, options);

    const call = this.nameCall(name);
    if (worker && this.meets(`a crash before ${call}`)) return worker.crash();

    let attempts = 0;
    const faultyWork: Work<T> = async (context) => {
      const point = ++attempts === 1 ? call : `the ${ordinal(attempts)} attempt of ${call}`;
      if (this.meets(`a refusal at ${point}`)) throw standIn(refusal(name));
      if (this.meets(`an error at ${point}`)) throw standIn(serverError(name));

      const runUnheard = (): Promise<never> => loseReply(name, () => (options?.mutedWork ?? work)(context));
      if (this.meets(`a lost reply at ${point}`)) throw await runUnheard().catch(standIn);
      if (worker && this.meets(`a crash after ${point}`)) return runUnheard().catch(() => worker.crash());
      return work(context);
    };
    const quick = { ...options, skipsWaits: true };
    return worker ? worker.call(faultyWork, quick, proceed) : proceed(faultyWork, quick);
  }

  private nameCall(name: string): string {
    const count = (this.callsByName.get(name) ?? 0) + 1;
    this.callsByName.set(name, count);
    return `the ${ordinal(count)} call of ${name}`;
  }

  private meets(fault: string): boolean {
    this.reached.add(fault);
    return fault === this.fault;
  }
}

const ORDINALS = new Intl.PluralRules('en', { type: 'ordinal' });
const SUFFIXES: Partial<Record<Intl.LDMLPluralRule, string>> = { one: 'st', two: 'nd', few: 'rd' };

function ordinal(count: number): string {
  return `${count}${SUFFIXES[ORDINALS.select(count)] ?? 'th'}`;
}
