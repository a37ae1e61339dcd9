import type { Guard, GuardedAttempt } from './attempt.js';
import { Permit } from './permit.js';
import type { Policy } from './policy.js';

/** What a policy keeps for one key. */
export interface KeyState {
  /** Whether it is as good as a new one, so that dropping it loses nothing. */
  isIdle(now: number): boolean;
}

type KeyedPolicy = Policy & { readonly settings: { readonly maxKeys: number } };

const FEWEST_KEYS_SWEPT = 64;
/** While most keys are in use a sweep frees little, and one for each new key would take all the time. */
const SWEEP_INTERVAL_WHEN_FULL = 100;

/** Counts the attempts of one key that use the common state. */
class Visit extends Permit {
  constructor(
    private readonly visitors: Map<string, number>,
    private readonly key: string,
  ) {
    super();
    visitors.set(key, (visitors.get(key) ?? 0) + 1);
  }

  override ended(): void {
    const others = this.visitors.get(this.key)! - 1;
    if (others > 0) this.visitors.set(this.key, others);
    else this.visitors.delete(this.key);
  }
}

/** A policy's state: one in all, or one for each key. */
export class KeyedStates<State extends KeyState> {
  /** The only state of a policy that has no keys. With keys, it serves those that find no room. */
  readonly common: State;
  /** How often a key has found no room. */
  overflows = 0;
  private readonly byKey = new Map<string, State>();
  /** A key stays with the common state while it has attempts there, or its lock could get a second holder. */
  private readonly visitors = new Map<string, number>();
  private sweepAtSize = FEWEST_KEYS_SWEPT;
  private sweptAt = -Infinity;

  constructor(
    private readonly policy: KeyedPolicy,
    /** A key's state gets the common one too, which may have served that key until now. */
    private readonly create: (key?: string, common?: State) => State,
  ) {
    this.common = create();
  }

  get size(): number {
    return this.byKey.size;
  }

  all(): State[] {
    return [this.common, ...this.byKey.values()];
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

  private stateFor(attempt: GuardedAttempt): State {
    const key = attempt.call.keyFor(this.policy);
    const known = this.byKey.get(key);
    if (known) return known;

    if (!this.visitors.has(key)) {
      if (this.makeRoom(attempt.call.now(this.policy.clock))) return this.add(key);
      this.overflows++;
    }
    attempt.hold(new Visit(this.visitors, key));
    return this.common;
  }

  private add(key: string): State {
    const state = this.create(key, this.common);
    this.byKey.set(key, state);
    return state;
  }

  private makeRoom(now: number): boolean {
    const { maxKeys } = this.policy.settings;
    const isFullAndDue = this.size >= maxKeys && now - this.sweptAt >= SWEEP_INTERVAL_WHEN_FULL;
    if (this.size >= this.sweepAtSize || isFullAndDue) this.sweep(now);
    return this.size < maxKeys;
  }

  private sweep(now: number): void {
    for (const [key, state] of this.byKey) {
      if (state.isIdle(now)) this.byKey.delete(key);
    }
    const fewest = Math.min(FEWEST_KEYS_SWEPT, this.policy.settings.maxKeys);
    this.sweepAtSize = Math.max(2 * this.size, fewest);
    this.sweptAt = now;
  }
}
