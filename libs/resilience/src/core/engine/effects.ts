/** `none`: it provably did nothing, or the other side refused it. `uncertain`: it may have happened, with no answer. */
export type EffectState = 'running' | 'none' | 'done' | 'uncertain';
type EndState = Exclude<EffectState, 'running'>;

/** What tells one request with an `Idempotency-Key` from another. */
export interface KeyedRequest {
  readonly key: string;
  /** The method and the URL. */
  readonly target: string;
  /** A digest. Undefined for a body that cannot be read twice. */
  readonly body: string | undefined;
}

/** Keeps a record of effects that outlives the process, as a job's store does. */
export interface EffectJournal {
  /** Runs in the async context of the effect, which waits for the promise, and does not begin if that rejects. */
  begin(effect: Effect): Promise<void> | undefined;
  /** It may come before the promise of `begin` has settled. */
  end(effect: Effect): void;
}

/** Work that must not happen twice: an attempt that is marked `idempotent: false`, or a POST or PATCH request. */
export class Effect {
  state: EffectState = 'running';
  /** The marked effect that this one lies inside, until this one has ended. */
  parent: Effect | undefined = undefined;
  /** It has a key, but that is no help to a repeat which may take the fallback's way instead. */
  isUnderFallback = false;
  private readonly observers: Pick<EffectJournal, 'end'>[] = [];

  constructor(
    readonly name: string,
    readonly kind: 'marked' | 'request',
    /** Set while the other side can be trusted to drop a repeat. */
    public keyed?: KeyedRequest | undefined,
  ) {}

  observe(observer: Pick<EffectJournal, 'end'>): void {
    this.observers.push(observer);
  }

  /** What a request with a key is to the calls around a fallback. */
  outsideFallback(): Effect {
    const twin = new Effect(this.name, this.kind);
    twin.isUnderFallback = true;
    this.observe({ end: ({ state }) => twin.end(state as EndState) });
    return twin;
  }

  end(state: EndState): void {
    this.state = state;
    for (const observer of this.observers.splice(0)) observer.end(this);
    this.parent = undefined;
  }
}

/** The effects under one call, in all its attempts. They are noted here, since their errors may never reach the call. */
export class Effects {
  /** Marked calls that have not ended. One that waits in a queue or sleeps may yet go ahead. */
  expected = 0;
  /** The work has come to a marked call, be it one that was refused. Its author thus marks what must not be repeated. */
  hasReachedMarked = false;
  private readonly running = new Set<Effect>();
  /** Counted by state and name, so that a call which loops for days does not grow. */
  private readonly ended = new Map<string, { effect: Effect; count: number }>();
  /** One that another attempt would not make again: it had a key, or its step is stored. */
  private repeatable: Effect | undefined = undefined;

  /** One that is done, is uncertain or still runs. */
  get any(): Effect | undefined {
    return this.unrepeatable ?? this.repeatable ?? this.running.values().next().value;
  }

  /** One that another attempt could make happen twice. */
  get unrepeatable(): Effect | undefined {
    return this.allUnrepeatable().next().value;
  }

  *allUnrepeatable(): Generator<Effect, undefined> {
    for (const { effect } of this.ended.values()) yield effect;
    for (const effect of this.running) if (!effect.keyed) yield effect;
  }

  add(effect: Effect): void {
    this.hasReachedMarked ||= effect.kind === 'marked';
    this.running.add(effect);
    effect.observe(this);
  }

  end(effect: Effect): void {
    this.running.delete(effect);
    if (effect.state === 'none') return;
    if (effect.keyed) this.repeatable = effect;
    else this.count(effect, 1);
  }

  /** The effects that have ended in `step` will not be made again, since its result is stored. */
  cover(step: Effects): void {
    for (const { effect, count } of step.ended.values()) {
      this.count(effect, -count);
      this.repeatable = effect;
    }
  }

  /** A stored step holds this effect, and has been skipped. */
  addReplayed(effect: Effect): void {
    this.repeatable = effect;
  }

  private count(effect: Effect, change: number): void {
    const id = `${effect.state} ${effect.name}`;
    const count = (this.ended.get(id)?.count ?? 0) + change;
    if (count > 0) this.ended.set(id, { effect, count });
    else this.ended.delete(id);
  }
}
