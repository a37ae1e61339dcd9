import { type Attempt, type Guard, Permit } from './attempt.js';
import type { Series } from './description.js';
import type { Policy } from './policy.js';

/** What a policy keeps for one key. */
export interface KeyState {
  /** Whether it is as good as a new one, so that dropping it loses nothing. */
  isIdle(now: number): boolean;
  /** Whether it may make room for a new key though it is not idle. Left out by states that never may. */
  isEvictable?(now: number): boolean;
}

interface Entry<State> {
  readonly key: string;
  readonly state: State;
  /** Grows with each use of any key. Moving a key to the end of a large `Map` instead would cost microseconds. */
  lastUse: number;
}

type KeyedPolicy = Policy & { readonly settings: { readonly maxKeys: number } };

const FEWEST_KEYS_SWEPT = 64;
/** While most keys are in use a sweep frees little, and one for each new key would take all the time. */
const SWEEP_INTERVAL_WHEN_FULL = 100;

/** Keeps a key with the common state while it has attempts there, or its lock could get a second holder. */
class Pin extends Permit {
  constructor(
    private readonly pins: Map<string, number>,
    private readonly key: string,
  ) {
    super();
    pins.set(key, (pins.get(key) ?? 0) + 1);
  }

  override ended(): void {
    const others = this.pins.get(this.key)! - 1;
    if (others > 0) this.pins.set(this.key, others);
    else this.pins.delete(this.key);
  }
}

/** A policy's state: one in all, or one for each key. */
export class KeyedStates<State extends KeyState> {
  /** The only state of a policy that has no keys. With keys, it serves those that find no room. */
  readonly common: State;
  /** How often a key has found no room. */
  overflows = 0;
  private readonly entries = new Map<string, Entry<State>>();
  private readonly pins = new Map<string, number>();
  private uses = 0;
  private sweepAtSize = FEWEST_KEYS_SWEPT;
  private sweptAt = -Infinity;
  /** The entries as they were at one use, the least recently used last. One sort serves many evictions. */
  private eviction = { candidates: [] as Entry<State>[], asOfUse: 0, foundNoneAt: -Infinity };

  constructor(
    private readonly policy: KeyedPolicy,
    /** A key's state gets the common one too, which may have served that key until now. */
    private readonly create: (key?: string, common?: State) => State,
  ) {
    this.common = create();
  }

  get size(): number {
    return this.entries.size;
  }

  ofKeys(): State[] {
    return Array.from(this.entries.values(), ({ state }) => state);
  }

  all(): State[] {
    return [this.common, ...this.ofKeys()];
  }

  sum(valueOf: (state: State) => number): number {
    return this.all().reduce((total, state) => total + valueOf(state), 0);
  }

  /** A guard that hands each attempt to the guard of its key. */
  guard(guardOf: (state: State) => Guard): Guard {
    const commonGuard = guardOf(this.common);
    if (!this.policy.isKeyed) return commonGuard;
    return {
      mayWait: commonGuard.mayWait ?? false,
      enter: (attempt) => guardOf(this.stateFor(attempt)).enter(attempt),
    };
  }

  /** The state of an attempt's key, or the common one. It makes none. */
  peek({ call }: Attempt): State {
    if (!this.policy.isKeyed) return this.common;
    return this.entries.get(call.keyFor(this.policy))?.state ?? this.common;
  }

  private stateFor(attempt: Attempt): State {
    const key = attempt.call.keyFor(this.policy);
    const entry = this.entries.get(key) ?? this.add(key, attempt.call.now(this.policy.clock));
    if (entry) {
      entry.lastUse = ++this.uses;
      return entry.state;
    }
    if (!this.common.isEvictable) attempt.hold(new Pin(this.pins, key));
    return this.common;
  }

  private add(key: string, now: number): Entry<State> | undefined {
    if (this.pins.has(key)) return undefined;
    if (!this.makeRoom(now)) {
      this.overflows++;
      return undefined;
    }
    const entry = { key, state: this.create(key, this.common), lastUse: 0 };
    this.entries.set(key, entry);
    return entry;
  }

  private makeRoom(now: number): boolean {
    const { maxKeys } = this.policy.settings;
    const isFullAndDue = this.size >= maxKeys && now - this.sweptAt >= SWEEP_INTERVAL_WHEN_FULL;
    if (this.size >= this.sweepAtSize || isFullAndDue) this.sweep(now);
    return this.size < maxKeys || this.evict(now);
  }

  private sweep(now: number): void {
    for (const { key, state } of this.entries.values()) {
      if (state.isIdle(now)) this.entries.delete(key);
    }
    this.sweepAtSize = Math.max(2 * this.size, FEWEST_KEYS_SWEPT);
    this.sweptAt = now;
  }

  private evict(now: number): boolean {
    if (!this.common.isEvictable) return false;
    if (this.evictCandidate(now)) return true;

    const { eviction } = this;
    if (this.size > FEWEST_KEYS_SWEPT && now - eviction.foundNoneAt < SWEEP_INTERVAL_WHEN_FULL) return false;
    eviction.candidates = [...this.entries.values()].sort((a, b) => b.lastUse - a.lastUse);
    eviction.asOfUse = this.uses;
    if (this.evictCandidate(now)) return true;
    eviction.foundNoneAt = now;
    return false;
  }

  private evictCandidate(now: number): boolean {
    const { candidates, asOfUse } = this.eviction;
    for (let entry = candidates.pop(); entry; entry = candidates.pop()) {
      const isAsItWas = entry.lastUse <= asOfUse && this.entries.get(entry.key) === entry;
      if (isAsItWas && entry.state.isEvictable!(now)) return this.entries.delete(entry.key);
    }
    return false;
  }
}

/** What a policy that holds for each key publishes of its keys. The keys themselves are in no metric. */
export function keySeries(prefix: string): Series<Policy & { readonly states: { size: number; overflows: number } }>[] {
  return [
    {
      name: `${prefix}_keys`,
      help: 'Keys that have a state of their own.',
      value: ({ isKeyed, states }) => (isKeyed ? states.size : undefined),
    },
    {
      name: `${prefix}_key_overflows_total`,
      help: 'Times that a key found no room, because max-keys were in use.',
      value: ({ isKeyed, states }) => (isKeyed ? states.overflows : undefined),
    },
  ];
}
