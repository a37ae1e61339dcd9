import type { ExecuteOptions, Work } from '../../engine/call.js';
import type { FaultInjector, Named } from '../../engine/interceptor.js';
import { standIn } from '../../failure/stand-ins.js';
import { type Clock, systemClock } from '../../time/clock.js';
import { formatDuration } from '../../time/duration.js';
import { POLICIES } from '../../policy-kinds.js';
import { loseReply, serverError } from './faults.js';

/** Each rate is a share of the attempts, from 0 to 1. */
interface FaultRates {
  readonly errorRate?: number | undefined;
  readonly lostReplyRate?: number | undefined;
  readonly latencyRate?: number | undefined;
  readonly latency?: number | undefined;
}

interface ChaosSettings {
  readonly enabled: boolean;
  /** An ISO time. */
  readonly until?: string | undefined;
  readonly instances: Readonly<Record<string, FaultRates>>;
}

interface ChaosOptions {
  readonly isSameName: (one: string, other: string) => boolean;
  readonly clock?: Clock | undefined;
}

/**
 * Injects an app's configured faults. Unlike the other policies it has no decorator and no place in a pipeline's list,
 * since a reload must be able to turn it on for any method.
 */
export class Chaos {
  /** By instance. They outlast a reload, as counters must. */
  readonly counts = new Map<string, { error: number; latency: number; lost_reply: number }>();
  readonly clock: Clock;
  private readonly injectors: Injector[] = [];

  constructor(
    private settings: ChaosSettings,
    private readonly options: ChaosOptions,
  ) {
    this.clock = options.clock ?? systemClock;
    this.reconfigure(settings);
  }

  reconfigure(settings: ChaosSettings): void {
    this.settings = settings;
    for (const instance of Object.keys(settings.instances)) {
      this.counts.set(instance, this.counts.get(instance) ?? { error: 0, latency: 0, lost_reply: 0 });
    }
    this.assignInstances();
  }

  injectorFor(method: string, policies: readonly Named[]): FaultInjector {
    const injector = new Injector(this, method, policies);
    this.injectors.push(injector);
    const names = [method, ...policies.map(({ name }) => name)];
    const isNamed = (instance: string): boolean => names.some((name) => this.options.isSameName(instance, name));
    if (this.enabledInstances().some(isNamed)) this.assignInstances();
    return injector;
  }

  /** The rates of an instance, while it injects anything. */
  ratesOf(instance: string | undefined): FaultRates | undefined {
    const { enabled, instances } = this.settings;
    const rates = instance === undefined ? undefined : instances[instance];
    if (!rates || !enabled || this.hasExpired()) return undefined;
    return rates.errorRate || rates.lostReplyRate || rates.latencyRate ? rates : undefined;
  }

  /** What the log says at start, and when a reload changes it. */
  warnings(): string[] {
    const { enabled, until } = this.settings;
    if (enabled && this.hasExpired()) return [`Chaos ended at ${until}, and injects nothing. Remove resilience.chaos.`];

    const end = until ? `until ${until}` : 'with no end';
    return this.enabledInstances().flatMap((instance) => {
      const methods = this.injectors.filter((injector) => injector.instance === instance).map(({ method }) => method);
      if (methods.length === 0)
        return `Nothing uses resilience.chaos.instances.${instance}. Is its name spelled right?`;
      const rates = this.ratesOf(instance);
      return rates ? `Chaos "${instance}" is on in ${methods.join(', ')} ${end}: ${inWords(rates)}.` : [];
    });
  }

  private hasExpired(): boolean {
    const { until } = this.settings;
    return until !== undefined && Date.now() >= Date.parse(until);
  }

  private enabledInstances(): string[] {
    return this.settings.enabled ? Object.keys(this.settings.instances) : [];
  }

  /** A method's own instance wins over that of one of its policies. */
  private assignInstances(): void {
    for (const injector of this.injectors) injector.instance = undefined;
    for (const instance of this.enabledInstances()) {
      const fits = (name: string): boolean => this.options.isSameName(instance, name);
      for (const injector of innermostUsers(this.injectors, fits)) injector.instance ??= instance;
      for (const injector of this.injectors) if (fits(injector.method)) injector.instance = instance;
    }
  }
}

/**
 * Those that have a policy whose name fits. One name's policies may be split over methods that call each other, as
 * with a limit "sms" around a method that has the breaker "sms". A fault in the outer would never reach the breaker.
 */
function innermostUsers(injectors: Injector[], fits: (name: string) => boolean): Injector[] {
  const users = injectors
    .map((injector) => ({ injector, depths: injector.policies.filter(({ name }) => fits(name)).map(depthOf) }))
    .filter(({ depths }) => depths.length > 0);
  return users
    .filter((user) => !users.some((other) => liesInside(other.depths, user.depths)))
    .map(({ injector }) => injector);
}

function depthOf(policy: Named): number {
  return POLICIES.findIndex(({ type }) => policy instanceof type);
}

function liesInside(inner: number[], outer: number[]): boolean {
  const sharesPolicy = inner.some((depth) => outer.includes(depth));
  return !sharesPolicy && Math.max(...inner) > Math.max(...outer);
}

class Injector implements FaultInjector {
  instance: string | undefined = undefined;

  constructor(
    private readonly chaos: Chaos,
    readonly method: string,
    readonly policies: readonly Named[],
  ) {}

  /** Each attempt reads the rates anew, so a call that is retrying follows a reload. */
  wrap(work: Work<unknown>, options: ExecuteOptions | undefined): Work<unknown> {
    const { chaos, method } = this;
    return async (context) => {
      const rates = chaos.ratesOf(this.instance);
      if (!rates) return work(context);

      const { errorRate = 0, lostReplyRate = 0, latencyRate = 0, latency = 0 } = rates;
      const counts = chaos.counts.get(this.instance!)!;
      if (Math.random() < latencyRate) {
        counts.latency++;
        await delay(chaos.clock, latency, context.signal);
      }

      const draw = Math.random();
      if (draw < errorRate) {
        counts.error++;
        // These calls are real, so a guess may repeat only work that has not run.
        throw standIn(serverError(method), method);
      }
      if (draw < errorRate + lostReplyRate) {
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

function inWords({ errorRate = 0, lostReplyRate = 0, latencyRate = 0, latency = 0 }: FaultRates): string {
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
