import type { LoadedConfig } from '../config/load-config.js';
import type { ResilienceSettings } from '../config/resilience.schema.js';
import type { Fleet, SharedTokens, TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import { Metrics } from '../metrics/metrics.js';
import { type Feature, RESILIENCE_CONFIG, RESILIENCE_OPTIONS, RESILIENCE_SHARED_TOKENS } from '../nest/feature.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { checkStoreAddress, type StoreAddress } from '../stores/store-url.js';
import { waitAtMost } from '../stores/timeouts.js';
import type { StoreConnection } from './store-connection.js';

const SHARED_LIMITS_METRICS = Symbol('SharedLimitsMetrics');

export function sharedLimitsFeature(): Feature {
  return {
    providers: [
      { provide: RESILIENCE_SHARED_TOKENS, inject: [RESILIENCE_CONFIG, RESILIENCE_OPTIONS], useFactory: create },
      // A provider of its own, since the metrics wait for the policies, which wait for the shared limits.
      { provide: SHARED_LIMITS_METRICS, inject: [RESILIENCE_SHARED_TOKENS, Metrics], useFactory: publishMetrics },
    ],
  };
}

function create({ settings }: LoadedConfig, options: ResilienceModuleOptions): SharedLimits {
  return new SharedLimits(settings, options);
}

function publishMetrics(limits: SharedLimits, metrics: Metrics): void {
  metrics.gauge(
    'resilience_shared_limits_store_up',
    '1 while shared rate limits use their store; 0 while this replica keeps to its share.',
    [],
    () => (limits.isInUse ? [[{}, Number(limits.isUp)]] : []),
    'min',
  );
  metrics.gauge(
    'resilience_shared_limits_replicas',
    'The replicas that share the rate limits, as far as this one knows.',
    [],
    () => (limits.isInUse ? [[{}, limits.fleet.replicas]] : []),
    'max',
  );
}

/** The store of an app's shared rate limits. It loads and opens nothing until a limit is shared. */
export class SharedLimits implements SharedTokens {
  private opening: Promise<StoreConnection> | undefined;
  private connection: StoreConnection | undefined;

  constructor(
    private readonly settings: ResilienceSettings,
    private readonly options: ResilienceModuleOptions,
  ) {}

  get isInUse(): boolean {
    return this.opening !== undefined;
  }

  get isUp(): boolean {
    return this.connection?.isUp ?? false;
  }

  get fleet(): Fleet {
    return (
      this.connection?.fleet ?? { replicas: this.settings.sharedLimits.replicas, present: 1, rank: 0, now: Date.now }
    );
  }

  require(policy: string): void {
    this.opening ??= this.open(this.chooseStore(policy));
  }

  async reserve(request: TokenRequest): Promise<TokenGrant | undefined> {
    return (await this.opening)?.reserve(request);
  }

  /** An instance that only the registry uses is built at its first call, which must find the store open. */
  async onApplicationBootstrap(): Promise<void> {
    const { enabled, shared, instances } = this.settings.rateLimit;
    const [name] = Object.entries(instances).find(([, instance]) => instance.shared ?? shared) ?? [];
    if (enabled && name !== undefined) this.require(name);

    const connection = await this.opening;
    if (connection) await waitAtMost(connection.firstContact);
  }

  async onApplicationShutdown(): Promise<void> {
    await (await this.opening)?.close();
  }

  chooseStore(policy: string): StoreAddress {
    const { sharedLimits, jobs } = this.settings;
    const { sharedLimitsConnection, jobConnection } = this.options;
    const url = sharedLimits.url ?? jobs?.url;
    if (url === undefined || url === 'embedded') {
      const advice = 'Set resilience.shared-limits.url to a redis:// or postgres:// URL.';
      throw new Error(`The rate limit "${policy}" is shared, but the replicas have no store in common. ${advice}`);
    }
    checkStoreAddress('shared-limits', 'sharedLimitsConnection', { url, connection: sharedLimitsConnection });
    return { url, connection: sharedLimitsConnection ?? (sharedLimits.url ? undefined : jobConnection) };
  }

  private async open(address: StoreAddress): Promise<StoreConnection> {
    const { StoreConnection } = await import('./store-connection.js');
    const { group = this.settings.serviceName, replicas } = this.settings.sharedLimits;
    this.connection = new StoreConnection(address, group, replicas);
    return this.connection;
  }
}
