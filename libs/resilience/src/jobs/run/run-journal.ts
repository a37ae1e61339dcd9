import { randomUUID } from 'node:crypto';
import type { Effect, EffectJournal } from '../../core/engine/effects.js';
import { enclosingScopes, noteStoppedCall, type Scope, scopeStorage } from '../../core/engine/scope.js';
import { waitAtMost } from '../../stores/timeouts.js';
import type { RunOutcome } from '../api/job-scheduler.js';
import { type ClaimedJob, LEASE_LOST } from '../job-store.js';
import { type EffectEntry, type JournalEntry, type NotedEffect, stamp, unsettledIn } from '../journal.js';
import { errorAsText } from '../storable.js';

export interface EnclosingStep {
  readonly name: string;
  readonly idempotent: boolean | undefined;
  /** A later run may take the first way again and never come to this step, so it covers no effect. */
  readonly isInFallback: boolean;
}

/** The step whose work runs in a scope. */
export const stepsByScope = new WeakMap<Scope, EnclosingStep>();

/** One run's use of its job's journal. It notes each effect before that begins, and knows what is still under way. */
export class RunJournal implements EffectJournal {
  /** The method was refused a step or an effect, so what it returns may be half of its work. */
  hasRefused = false;
  /** Hears of each write that needs no lease, once it is stored. */
  onWrite: (() => void) | undefined;
  private past: Promise<JournalEntry[]> | undefined;
  private readonly written: JournalEntry[] = [];
  private readonly unsent: JournalEntry[] = [];
  private readonly writes = new Set<Promise<unknown>>();
  private readonly running = new Set<Promise<unknown>>();
  private readonly runningEffects = new Map<Effect, { id: string; ended: () => void }>();

  constructor(
    private readonly job: ClaimedJob,
    readonly idempotent: boolean | undefined,
  ) {}

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  get hasRunningEffect(): boolean {
    return this.runningEffects.size > 0;
  }

  /** Only this run's entries count, since a run does not begin while an earlier effect is unsettled. */
  isUnsettled(step: string): boolean {
    return unsettledIn(this.written).some(({ steps }) => steps.includes(step));
  }

  /** The store is asked at the first need, so that a job with no step and no effect pays nothing. */
  async read(): Promise<JournalEntry[]> {
    this.past ??= this.job.readJournal().catch((error: unknown) => {
      this.past = undefined;
      throw error;
    });
    return [...(await this.past), ...this.written];
  }

  /** Throws `LEASE_LOST`, and writes nothing, if the job is no longer this worker's. */
  async record(entry: JournalEntry): Promise<void> {
    this.written.push(entry);
    if (!(await this.job.appendIfLeased([entry]))) this.job.lease.end(LEASE_LOST);
    this.job.lease.throwIfLost();
  }

  recordAttempt(outcome: RunOutcome, error: unknown, dueAt?: number): Promise<void> {
    return this.record({ ...stamp(this.job.attempt), outcome, error: errorAsText(error), dueAt });
  }

  /** Before a step or an effect of the method's. */
  requireLease(): void {
    // A worker that wakes from a freeze may get here before the lease's timer.
    if (!this.job.lease.mayBeLost) return;
    this.hasRefused = true;
    noteStoppedCall(scopeStorage.getStore());
    this.job.lease.end(LEASE_LOST);
    throw LEASE_LOST;
  }

  begin(effect: Effect): Promise<void> | undefined {
    const steps = [...enclosingScopes(scopeStorage.getStore())].flatMap((scope) => stepsByScope.get(scope) ?? []);
    // A plain job runs at least once, and so does a request that it has not marked.
    const isMarked = effect.kind === 'marked' || effect.parent || steps.some(({ idempotent }) => idempotent === false);
    if (!isMarked && this.idempotent !== false) return undefined;

    this.requireLease();
    const entry = this.effectEntry(effect.name, effect.kind, steps);
    void this.track(new Promise<void>((ended) => this.runningEffects.set(effect, { id: entry.effect, ended })));
    return this.record(entry).finally(() => this.requireLease());
  }

  end(effect: Effect): void {
    const running = this.runningEffects.get(effect);
    if (!running) return;
    this.runningEffects.delete(effect);
    if (effect.state === 'done' || effect.state === 'none') this.endEffect(running.id, effect.state);
    running.ended();
  }

  effectEntry(name: string, kind: EffectEntry['kind'], steps: readonly EnclosingStep[] = []): EffectEntry {
    return {
      ...stamp(this.job.attempt),
      outcome: 'effect',
      effect: randomUUID(),
      name,
      kind,
      steps: steps.filter((step) => !step.isInFallback).map((step) => step.name),
      repeatable: this.idempotent === true || steps.some(({ idempotent }) => idempotent),
    };
  }

  /** It is sent a moment later, so that it can go in one write with the result of its step. */
  endEffect(effect: string, state: 'done' | 'none'): void {
    const entry: JournalEntry = { ...stamp(this.job.attempt), outcome: `effect-${state}`, effect };
    if (this.unsent.length === 0) setImmediate(() => void this.send().catch(() => {}));
    this.written.push(entry);
    this.unsent.push(entry);
  }

  async storeStep(step: string, holdsEffect: boolean, result: string | undefined): Promise<void> {
    const entry: JournalEntry = { ...stamp(this.job.attempt), outcome: 'step', step, holdsEffect, result };
    this.unsent.push(entry);
    await this.send();
    this.written.push(entry);
  }

  /** Resolves once the store has all that this run knows, with the effects that keep it from running again. */
  async flush(): Promise<NotedEffect[]> {
    this.job.lease.throwIfLost();
    // Before the wait: an effect that ends during it is not yet stored as ended.
    const unsettled = unsettledIn(this.written);
    await Promise.all([...this.writes, this.send()]);
    return unsettled;
  }

  /** The run waits for this before it ends. */
  track<T>(work: Promise<T>): Promise<T> {
    return keepUntilSettled(this.running, work);
  }

  /** Resolves once no step or effect runs, or when the time is up. */
  async idle(limitMs: number): Promise<void> {
    const deadline = performance.now() + limitMs;
    while (this.isBusy && performance.now() < deadline) {
      await waitAtMost(Promise.allSettled(this.running), deadline - performance.now());
    }
  }

  private async send(): Promise<void> {
    if (this.unsent.length === 0) return;
    await keepUntilSettled(this.writes, this.job.appendIfPresent(this.unsent.splice(0)));
    this.onWrite?.();
  }
}

function keepUntilSettled<T>(pending: Set<Promise<unknown>>, work: Promise<T>): Promise<T> {
  const forget = (): boolean => pending.delete(work);
  pending.add(work);
  work.then(forget, forget);
  return work;
}
