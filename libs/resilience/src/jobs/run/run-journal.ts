import { randomUUID } from 'node:crypto';
import type { Effect, EffectJournal } from '../../core/engine/effects.js';
import { enclosingScopes, noteStoppedCall, type Scope, scopeStorage } from '../../core/engine/scope.js';
import { waitAtMost } from '../../stores/timeouts.js';
import type { ClaimedJob } from '../job-store.js';
import {
  type EffectEntry,
  effectsIn,
  type JournalEntry,
  type NotedEffect,
  stamp,
  type StepEntry,
  stepsIn,
  unsettledIn,
} from '../journal.js';
import { LEASE_LOST } from './lease.js';

export interface EnclosingStep {
  readonly name: string;
  readonly idempotent: boolean | undefined;
  /** A later run may take the first way again and never come to this step, so it covers no effect. */
  readonly isInFallback: boolean;
}

/** What earlier runs have left. */
interface Past {
  readonly entries: JournalEntry[];
  readonly steps: Map<string, string | undefined>;
  readonly stepsWithMarked: Set<string>;
  readonly stepsWithEffects: Set<string>;
}

type StepOutcome = Pick<StepEntry, 'holdsEffect' | 'result'>;

const stepsByScope = new WeakMap<Scope, EnclosingStep>();

/** One run's use of its job's journal. It notes each effect before that begins, and knows what is still under way. */
export class RunJournal implements EffectJournal {
  /** A stored step that was skipped holds a marked effect. */
  hasReplayedMarked = false;
  /** The method was refused a step or an effect, so what it returns may be half of its work. */
  hasRefused = false;
  /** Hears of each write that needs no lease, once it is stored. */
  onWrite: (() => void) | undefined;
  private past: Promise<Past> | undefined;
  private readonly written: JournalEntry[] = [];
  private readonly unsent: JournalEntry[] = [];
  private readonly writes = new Set<Promise<unknown>>();
  private readonly running = new Set<Promise<unknown>>();
  private readonly runningEffects = new Map<Effect, { id: string; ended: () => void }>();

  constructor(
    private readonly job: ClaimedJob,
    private readonly idempotent: boolean | undefined,
  ) {}

  get isBusy(): boolean {
    return this.running.size > 0;
  }

  get hasRunningEffect(): boolean {
    return this.runningEffects.size > 0;
  }

  /** Only this run's entries count, since a run does not begin while an earlier effect is unsettled. */
  get unsettled(): NotedEffect[] {
    return unsettledIn(this.written);
  }

  isUnsettled(step: string): boolean {
    return this.unsettled.some(({ steps }) => steps.includes(step));
  }

  async read(): Promise<JournalEntry[]> {
    const { entries } = await this.readPast();
    return [...entries, ...this.written];
  }

  /** Throws `LEASE_LOST`, and writes nothing, if the job is no longer this worker's. */
  async record(entry: JournalEntry): Promise<void> {
    this.written.push(entry);
    if (!(await this.job.appendIfLeased([entry]))) this.job.lease.end(LEASE_LOST);
    this.job.lease.throwIfLost();
  }

  /** Before a step or an effect of the method's. */
  requireLease(): void {
    const { lease } = this.job;
    // A worker that wakes from a freeze may get here before the lease's timer.
    if (!lease.mayBeLost) return;
    this.hasRefused = true;
    noteStoppedCall(scopeStorage.getStore());
    lease.end(LEASE_LOST);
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
    if (this.unsent.length === 0) setImmediate(() => void this.send().catch(() => {}));
    this.add({ ...stamp(this.job.attempt), outcome: `effect-${state}`, effect });
  }

  enterStep(scope: Scope, step: EnclosingStep): void {
    stepsByScope.set(scope, step);
  }

  /** Undefined for a step that is not stored. */
  async replay(name: string): Promise<StepOutcome | undefined> {
    const { steps, stepsWithMarked, stepsWithEffects } = await this.readPast();
    if (!steps.has(name)) return undefined;
    this.hasReplayedMarked ||= stepsWithMarked.has(name);
    return { result: steps.get(name), holdsEffect: stepsWithEffects.has(name) };
  }

  async storeStep(step: string, { holdsEffect, result }: StepOutcome): Promise<void> {
    const entry: JournalEntry = { ...stamp(this.job.attempt), outcome: 'step', step, holdsEffect, result };
    this.unsent.push(entry);
    await this.send();
    this.written.push(entry);
    const past = await this.readPast();
    past.steps.set(step, result);
    if (holdsEffect) past.stepsWithEffects.add(step);
  }

  /** Resolves once the store has all that this run knows. */
  async flush(): Promise<void> {
    await Promise.all([...this.writes, this.send()]);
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

  private add(entry: JournalEntry): void {
    this.written.push(entry);
    this.unsent.push(entry);
  }

  private async send(): Promise<void> {
    if (this.unsent.length === 0) return;
    await keepUntilSettled(this.writes, this.job.appendIfPresent(this.unsent.splice(0)));
    this.onWrite?.();
  }

  /** At the first need, so that a job with no step and no effect pays nothing. */
  private readPast(): Promise<Past> {
    this.past ??= this.job.readJournal().then(indexed, (error: unknown) => {
      this.past = undefined;
      throw error;
    });
    return this.past;
  }
}

function indexed(entries: JournalEntry[]): Past {
  const marked = entries.flatMap((entry) => (entry.outcome === 'effect' && entry.kind === 'marked' ? entry.steps : []));
  const holding = entries.flatMap((entry) => (entry.outcome === 'step' && entry.holdsEffect ? entry.step : []));
  // A step that a person has resolved is known by its notes alone.
  const noted = effectsIn(entries).flatMap(({ steps }) => steps);
  const stepsWithEffects = new Set([...holding, ...noted]);
  return { entries, steps: stepsIn(entries), stepsWithMarked: new Set(marked), stepsWithEffects };
}

function keepUntilSettled<T>(pending: Set<Promise<unknown>>, work: Promise<T>): Promise<T> {
  const forget = (): boolean => pending.delete(work);
  pending.add(work);
  work.then(forget, forget);
  return work;
}
