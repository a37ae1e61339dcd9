import type { Attempt } from '../../engine/attempt.js';
import type { Call, Result } from '../../engine/call.js';
import { describePolicy } from '../../engine/description.js';
import { KeyedStates, keySeries } from '../../engine/keyed-states.js';
import type { PolicyParts } from '../../engine/pipeline.js';
import { PolicyError } from '../../engine/policy.error.js';
import { Policy } from '../../engine/policy.js';
import { propertyOf } from '../../failure/causes.js';
import { failureOf } from '../../failure/classify.js';
import { isListed, isSelected } from '../../failure/error-filter.js';
import {
  CIRCUIT_BREAKER_OPTIONS,
  type CircuitBreakerOptions,
  type CircuitBreakerSettings,
  type CircuitMode,
} from './circuit-breaker.options.js';
import { Circuit, type CircuitStateChangedEvent, type Diagnosis, type Judgement } from './circuit.js';
import type { CircuitState } from './phase.js';

/** The breaker refused the call, which was not made. */
export class CircuitOpenError extends PolicyError {
  constructor(
    policy: string,
    /** How long until the breaker may admit a call again. */
    readonly retryAfterMs: number,
  ) {
    super('CircuitOpenError', policy, `Circuit breaker "${policy}" is open.`);
  }
}

/** Refuses calls for a while once too many fail or are slow, then probes whether the dependency is back. */
export class CircuitBreakerPolicy extends Policy {
  /** @internal */
  declare readonly settings: CircuitBreakerSettings;
  /** @internal */
  readonly counts = { success: 0, failure: 0, ignored: 0, refused: 0, slow: 0 };
  /** @internal */
  readonly states: KeyedStates<Circuit> = new KeyedStates(
    this,
    (key, common) => new Circuit(this, common?.mode ?? this.settings.state, key),
  );
  /** With keys, it shows what an operator has done, and not what any one key has. */
  private readonly circuit = this.states.common;
  private unpublished: CircuitStateChangedEvent | undefined = undefined;

  constructor(options: CircuitBreakerOptions = {}) {
    super(CIRCUIT_BREAKER_OPTIONS, options);
  }

  /** An open breaker turns half-open with the first call after its wait, not by time alone. */
  get state(): CircuitState {
    return this.circuit.phase.state;
  }

  /** Whether an operator holds it open or closed. */
  get mode(): CircuitMode {
    return this.circuit.mode;
  }

  /** How much longer it refuses calls, as its errors say. 0 when it would admit one. */
  get retryAfterMs(): number {
    return this.circuit.refusesFor(this.clock.now());
  }

  /** The percentages of failed and of slow calls in the window; while open, those that opened it. */
  get rates(): { failureRate: number; slowCallRate: number } {
    const { window, state } = this.circuit.phase;
    if (state === 'closed') window.moveTo(this.clock.now());
    return { failureRate: window.failureRate, slowCallRate: window.slowCallRate };
  }

  /** @internal */
  get openKeys(): number | undefined {
    if (!this.isKeyed) return undefined;
    return this.states.ofKeys().filter(({ outage }) => outage).length;
  }

  /** @internal Why it is open. With keys, why the key is that opened last. */
  get diagnosis(): Diagnosis | undefined {
    const open = this.states.all().filter(({ outage }) => outage);
    const newestFirst = open.sort((a, b) => b.outage!.since - a.outage!.since);
    return this.circuit.diagnosis ?? newestFirst[0]?.diagnosis;
  }

  /** Refuses every call until {@link reset}. */
  forceOpen(): void {
    this.operate('open', 'forced-open');
  }

  /** Admits every call until {@link reset}. */
  forceClosed(): void {
    this.operate('closed', 'forced-closed');
  }

  /** Closes it, empties its window, and lets it decide for itself again. */
  reset(): void {
    this.operate('closed');
  }

  /** @internal */
  operate(state: CircuitState, mode: CircuitMode = 'auto'): void {
    this.moveAll(state, mode);
    this.afterReload();
  }

  /** @internal */
  partsFor(): PolicyParts {
    return {
      guard: this.states.guard((circuit) => circuit),
      beforeWaiting: { enter: (attempt) => void this.states.peek(attempt).refuseIfOpen(attempt) },
    };
  }

  /** @internal */
  judge(result: Result, call: Call, isSlow: boolean): Judgement {
    const judgement = result.outcome === 'succeeded' ? 'success' : this.judgeError(result, call);
    this.counts[judgement]++;
    if (isSlow && judgement !== 'ignored') this.counts.slow++;
    return judgement;
  }

  /** @internal */
  refuse(attempt: Attempt, retryAfterMs: number): void {
    this.counts.refused++;
    attempt.refuse(new CircuitOpenError(this.name, retryAfterMs));
  }

  /** @internal What an operator did in code stands until the setting `state` itself changes. */
  protected override afterReconfigure(before: CircuitBreakerSettings): void {
    const { state: mode } = this.settings;
    for (const circuit of this.states.all()) circuit.reconfigure(before);
    if (mode !== before.state) this.moveAll(mode === 'forced-open' ? 'open' : 'closed', mode);
  }

  /** @internal */
  override afterReload(): void {
    const event = this.unpublished;
    this.unpublished = undefined;
    if (event) this.publish(event);
  }

  /** The event of the common circuit speaks for all the keys. */
  private moveAll(state: CircuitState, mode: CircuitMode): void {
    for (const circuit of this.states.ofKeys()) circuit.operate(state, mode);
    this.unpublished = this.circuit.operate(state, mode);
  }

  private judgeError({ outcome, value: error }: Result, call: Call): Judgement {
    // A caller that gave up says nothing, unless it was an outer time limit that ran out on this dependency.
    if (outcome === 'aborted' && propertyOf(error, 'name') !== 'TimeLimitExceededError') return 'ignored';

    const classifiers = call.classifiersWith(this.classifiers);
    const { recordExceptions: includes, ignoreExceptions } = this.settings;
    const isRefusal = failureOf(error, classifiers).kind === 'refusal';
    if (isRefusal || isListed(error, ignoreExceptions, classifiers)) return 'ignored';

    // With these the dependency answered, if only to say no.
    const onlyIfNamed = ['permanent', 'caller-mistake', 'in-progress'] as const;
    const isRecorded = isSelected(error, { includes }, { classifiers, method: call.pipeline.name, onlyIfNamed });
    return isRecorded ? 'failure' : 'success';
  }
}

const STATE_NUMBERS = { closed: 0, open: 1, 'half-open': 2 };

export const CIRCUIT_BREAKER = describePolicy({
  kind: 'circuitBreaker',
  type: CircuitBreakerPolicy,
  options: CIRCUIT_BREAKER_OPTIONS,
  decorator: { name: '@CircuitBreaker' },
  config: { needRestart: ['perKey'], whenOff: () => ({ state: 'forced-closed' }) },
  series: [
    {
      name: 'circuit_breaker_state',
      help: '0 closed, 1 open, 2 half-open.',
      aggregator: 'max',
      value: ({ state }) => STATE_NUMBERS[state],
    },
    {
      name: 'circuit_breaker_forced',
      help: '1 while an operator holds it open or closed.',
      aggregator: 'max',
      value: ({ mode }) => Number(mode !== 'auto'),
    },
    {
      name: 'circuit_breaker_failure_ratio',
      help: 'Share of failed calls.',
      aggregator: 'average',
      value: ({ rates }) => rates.failureRate / 100,
    },
    {
      name: 'circuit_breaker_slow_call_ratio',
      help: 'Share of slow calls.',
      aggregator: 'average',
      value: ({ rates }) => rates.slowCallRate / 100,
    },
    {
      name: 'circuit_breaker_slow_calls_total',
      help: 'Calls that were slow, failed or not.',
      value: ({ counts }) => counts.slow,
    },
    {
      name: 'circuit_breaker_calls_total',
      help: 'Calls, by what they counted as.',
      byOutcome: ({ counts: { success, failure, ignored, refused } }) => ({ success, failure, ignored, refused }),
    },
    {
      name: 'circuit_breaker_open_keys',
      help: 'Keys whose circuit is open or half-open.',
      value: ({ openKeys }) => openKeys,
    },
    ...keySeries('circuit_breaker'),
  ],
  state: ({ state, mode, rates, openKeys, diagnosis }) => ({ state, mode, ...rates, openKeys, ...diagnosis }),
});
