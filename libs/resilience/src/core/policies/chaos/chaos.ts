import type { ExecuteOptions, Work } from '../../engine/context.js';
import type { FaultInjector } from '../../engine/interceptor.js';
import { type Clock, systemClock } from '../../time/clock.js';
import { formatDuration } from '../../time/duration.js';
import { loseReply, serverError } from './faults.js';

/** Each rate is a share of the attempts, from 0 to 1. */
export interface FaultRates {
  readonly errorRate: number;
  readonly lostReplyRate: number;
  readonly latencyRate?: number | undefined;
  readonly latency?: number | undefined;
}

export interface ChaosSettings {
  readonly enabled: boolean;
  /** An ISO time. */
  readonly until?: string | undefined;
  readonly instances: Readonly<Record<string, FaultRates>>;
}

export type FaultCounts = { error: number; latency: number; lost_reply: number };

interface ChaosOptions {
  readonly isSameName: (one: string, other: string) => boolean;
  readonly clock?: Clock | undefined;
  readonly random?: () => number;
}

/**
 * Injects an app's configured faults. Unlike the other policies it has no decorator and no place in a pipeline's list,
 * since a reload must be able to turn it on for any method.
 */
export class Chaos {
  /** By instance. They outlast a reload, as counters must. */
  readonly counts = new Map<string, FaultCounts>();
  readonly clock: Clock;
  readonly random: () => number;
  private readonly injectors: Injector[] = [];

  constructor(
    private settings: ChaosSettings,
    private readonly options: ChaosOptions,
  ) {
    this.clock = options.clock ?? systemClock;
    this.random = options.random ?? Math.random;
    this.reconfigure(settings);
  }

  reconfigure(settings: ChaosSettings): void {
    this.settings = settings;
    for (const name of this.instanceNames()) {
      this.counts.set(name, this.counts.get(name) ?? { error: 0, latency: 0, lost_reply: 0 });
    }
    for (const injector of this.injectors) injector.instance = this.instanceFor(injector.names);
  }

  /** For one pipeline. `names` are its own, and then its policies'; the first that an instance has counts. */
  injectorFor(names: readonly string[]): FaultInjector {
    const injector = new Injector(this, names, this.instanceFor(names));
    this.injectors.push(injector);
    return injector;
  }

  /** The rates of an instance, while it injects anything. */
  ratesOf(name: string | undefined): FaultRates | undefined {
    const { enabled, instances } = this.settings;
    const rates = name === undefined ? undefined : instances[name];
    if (!rates || !enabled || this.hasExpired()) return undefined;
    return rates.errorRate || rates.lostReplyRate || rates.latencyRate ? rates : undefined;
  }

  /** What the log says at start, and when a reload changes it. */
  *warnings(): Generator<string> {
    const { enabled, until } = this.settings;
    if (!enabled) return;
    if (this.hasExpired()) return yield `Chaos ended at ${until}, and injects nothing. Remove resilience.chaos.`;

    const end = until ? `until ${until}` : 'with no end';
    for (const name of this.instanceNames()) {
      const rates = this.ratesOf(name);
      const isUsed = this.injectors.some(({ instance }) => instance === name);
      if (!isUsed) yield `Nothing uses resilience.chaos.instances.${name}. Is its name spelled right?`;
      else if (rates) yield `Chaos is injecting faults into "${name}" ${end}: ${inWords(rates)}.`;
    }
  }

  private hasExpired(): boolean {
    const { until } = this.settings;
    return until !== undefined && Date.now() >= Date.parse(until);
  }

  private instanceNames(): string[] {
    return Object.keys(this.settings.instances);
  }

  private instanceFor(names: readonly string[]): string | undefined {
    if (!this.settings.enabled) return undefined;
    const fitting = (name: string): string[] =>
      this.instanceNames().filter((instance) => this.options.isSameName(instance, name));
    return names.flatMap(fitting)[0];
  }
}

class Injector implements FaultInjector {
  constructor(
    private readonly chaos: Chaos,
    readonly names: readonly string[],
    public instance: string | undefined,
  ) {}

  /** Each attempt reads the rates anew, so a call that is retrying follows a reload. */
  wrap(work: Work<unknown>, options: ExecuteOptions | undefined): Work<unknown> {
    const { chaos } = this;
    const method = this.names[0]!;
    return async (context) => {
      const rates = chaos.ratesOf(this.instance);
      if (!rates) return work(context);

      const counts = chaos.counts.get(this.instance!)!;
      if (chaos.random() < (rates.latencyRate ?? 0)) {
        counts.latency++;
        await delay(chaos.clock, rates.latency!, context.signal);
      }

      const draw = chaos.random();
      if (draw < rates.errorRate) {
        counts.error++;
        throw serverError(method);
      }
      if (draw < rates.errorRate + rates.lostReplyRate) {
        counts.lost_reply++;
        return loseReply(method, () => (options?.mutedWork ?? work)(context));
      }
      return work(context);
    };
  }
}

function delay(clock: Clock, durationMs: number, signal: AbortSignal): Promise<void> {
  return new Promise((resolve, reject) => {
    const timer = clock.setTimer(resolve, durationMs);
    signal.addEventListener('abort', () => {
      timer.cancel();
      reject(signal.reason);
    });
  });
}

function inWords({ errorRate, lostReplyRate, latencyRate = 0, latency = 0 }: FaultRates): string {
  const faults = [
    { rate: errorRate, what: 'fail' },
    { rate: lostReplyRate, what: 'lose their reply' },
    { rate: latencyRate, what: `are ${formatDuration(latency)} late` },
  ];
  return faults
    .filter(({ rate }) => rate > 0)
    .map(({ rate, what }) => `${Number((100 * rate).toPrecision(6))}% of attempts ${what}`)
    .join(', ');
}
