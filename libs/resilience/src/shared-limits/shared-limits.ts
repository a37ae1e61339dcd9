import type { ResilienceSettings } from '../config/resilience.schema.js';
import type { Fleet, SharedTokens, TokenGrant, TokenRequest } from '../core/engine/shared-tokens.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { checkPackages } from '../packages/optional-packages.js';
import { checkConnectionOptions } from '../stores/connection-options.js';
import { storeKindOf } from '../stores/store-url.js';
import { waitAtMost } from '../stores/timeouts.js';
import type { LimitStoreOptions } from './limit-store.js';
import type { StoreLink } from './store-link.js';

/** A store that is down must not hold up the start. */
const START_PATIENCE_MS = 2000;

/** The app's door to the store of its shared rate limits. It loads and opens nothing until a limit is shared. */
export class SharedLimits implements SharedTokens {
  private opening: Promise<StoreLink> | undefined;
  private link: StoreLink | undefined;

  constructor(
    private readonly settings: ResilienceSettings,
    private readonly options: ResilienceModuleOptions,
  ) {}

  get isInUse(): boolean {
    return this.opening !== undefined;
  }

  get isUp(): boolean {
    return this.link?.isUp ?? false;
  }

  get fleet(): Fleet {
    return this.link?.fleet ?? { replicas: this.settings.sharedLimits.replicas, present: 1, rank: 0, now: Date.now };
  }

  require(policy: string): void {
    this.opening ??= this.open(this.chooseStore(policy));
  }

  async reserve(request: TokenRequest): Promise<TokenGrant | undefined> {
    return this.link?.reserve(request);
  }

  /** An instance that only the registry uses is built at its first call, which must find the store open. */
  async onApplicationBootstrap(): Promise<void> {
    const { enabled, shared, instances } = this.settings.rateLimit;
    const [name] = Object.entries(instances).find(([, instance]) => instance.shared ?? shared) ?? [];
    if (enabled && name !== undefined) this.require(name);

    const link = await this.opening;
    if (link) await waitAtMost(link.firstContact, START_PATIENCE_MS);
  }

  async onApplicationShutdown(): Promise<void> {
    await (await this.opening)?.close();
  }

  private chooseStore(policy: string): LimitStoreOptions {
    const { sharedLimits, jobs } = this.settings;
    const { sharedLimitsConnection, jobConnection } = this.options;
    const url = sharedLimits.url ?? jobs?.url;
    if (url === undefined || url === 'embedded') {
      const advice = 'Set resilience.shared-limits.url to a redis:// or postgres:// URL.';
      throw new Error(`The rate limit "${policy}" is shared, but the replicas have no store in common. ${advice}`);
    }
    checkPackages('resilience.shared-limits', [storeKindOf(url) === 'redis' ? 'ioredis' : 'pg']);
    checkConnectionOptions('sharedLimitsConnection', 'shared-limits.url', sharedLimitsConnection);
    return { url, connection: sharedLimitsConnection ?? (sharedLimits.url ? undefined : jobConnection) };
  }

  private async open(store: LimitStoreOptions): Promise<StoreLink> {
    const { StoreLink } = await import('./store-link.js');
    const { group = this.settings.serviceName, replicas } = this.settings.sharedLimits;
    this.link = new StoreLink({ ...store, group, replicas });
    return this.link;
  }
}
