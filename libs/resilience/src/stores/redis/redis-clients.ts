import type { Redis, RedisOptions } from 'ioredis';
import { requirePackage } from '../../packages/optional-packages.js';
import type { StoreAddress } from '../store-url.js';
import { STORE_TIMEOUT_MS, waitAtMost } from '../timeouts.js';
import { Watchdog } from '../watchdog.js';
import { clientOptions, type OwnRedisOptions } from './client-options.js';
import { checkServer, type DurableUse } from './server-checks.js';

/** What ioredis says of sentinels that are down, and also of those whose certificate it does not trust. */
const SENTINELS_CLOSED = /sentinels are unreachable.*Connection is closed/;
/** What it says of any command while it has no connection. */
const NOT_CONNECTED = /^Stream isn't writeable|^Reached the max retries per request/;

/** The client for commands, and its copies, on which workers wait for jobs. They reconnect together. */
export class RedisClients {
  /** For commands, once `connect` has resolved. */
  client!: Redis;
  private readonly options: OwnRedisOptions;
  private readonly watchdog = new Watchdog();
  private readonly clients = new Set<Redis>();
  private lastError: Error | undefined;
  private closed = false;

  constructor({ url, connection }: StoreAddress) {
    this.options = clientOptions(url, connection);
  }

  /** Replaces all earlier clients, and refuses a server that does not suit. */
  async connect(use?: DurableUse): Promise<void> {
    const password = await this.password();
    if (this.closed) throw new Error('The app has shut down');
    this.disconnectAll();
    const client = this.create({ ...this.options, password });
    client.on('error', (error) => (this.lastError = error));
    client.on('ready', () => (this.lastError = undefined));
    try {
      this.client = await untilReady(client);
    } catch (error) {
      if (SENTINELS_CLOSED.test((error as Error).message)) await this.reachFirstSentinel();
      throw error;
    }
    await checkServer(client, use);
  }

  /** For a command that found no connection, why there is none. */
  explain(error: unknown): unknown {
    if (!NOT_CONNECTED.test((error as Error | undefined)?.message ?? '')) return error;
    return this.lastError ?? Object.assign(new Error('Redis closed the connection'), { code: 'ECONNRESET' });
  }

  close(): void {
    this.closed = true;
    this.watchdog.stop();
    this.disconnectAll();
  }

  /** Fails with the real cause. */
  private async reachFirstSentinel(): Promise<void> {
    if (this.closed) return;
    const { sentinels, sentinelTLS: tls, sentinelUsername: username, sentinelPassword: password } = this.options;
    this.disconnectAll();
    const options = { port: 26379, ...sentinels![0], tls, username, password, connectTimeout: STORE_TIMEOUT_MS };
    await untilReady(this.create(options));
  }

  private create(options: RedisOptions): Redis {
    const { default: Client } = requirePackage('ioredis');
    const client: Redis = new Client({
      ...options,
      retryStrategy: (tries) => (this.clients.has(client) ? Math.min(tries * 100, 1000) : null),
      reconnectOnError: (error) => this.leaveIfReplica(error),
    });
    client.duplicate = (override?: RedisOptions) => this.create({ ...client.options, ...override });
    client.on('error', () => {});
    client.on('reconnecting', () => void this.refreshPassword(client));
    this.clients.add(client);
    this.watchForSilence(client);
    return client;
  }

  private watchForSilence(client: Redis): void {
    const { clients } = this;
    this.watchdog.add({
      get socket() {
        return client.stream;
      },
      get timeoutMs() {
        const isGreeting = client.status === 'connect';
        const hasAsked = client.status === 'ready' && client.commandQueue.length > 0;
        return isGreeting || hasAsked ? STORE_TIMEOUT_MS : undefined;
      },
      get ended() {
        return !clients.has(client);
      },
    });
  }

  /** After a failover all our connections are to the old primary, and new ones reach the new. */
  private leaveIfReplica(error: Error): false {
    if (/\bREADONLY\b/.test(error.message)) this.watchdog.dropAll(error);
    return false;
  }

  /** A connection that is made before the new password has come is refused, and made again. */
  private async refreshPassword(client: Redis): Promise<void> {
    try {
      client.options.password = await this.password();
    } catch (cause) {
      client.emit('error', new Error('The password function failed', { cause }));
    }
  }

  private async password(): Promise<string | undefined> {
    const { password } = this.options;
    if (typeof password !== 'function') return password;
    const answer = await waitAtMost(Promise.resolve(password()), STORE_TIMEOUT_MS);
    if (typeof answer !== 'string')
      throw new Error(`The password function gave no text within ${STORE_TIMEOUT_MS / 1000} s`);
    return answer;
  }

  private disconnectAll(): void {
    for (const client of this.clients) {
      // ioredis hears a socket's first error only. A TLS handshake that is cut short can have two, and end the process.
      client.stream?.on('error', () => {});
      client.disconnect();
    }
    this.clients.clear();
  }
}

function untilReady(client: Redis): Promise<Redis> {
  return new Promise((resolve, reject) => {
    client.once('ready', () => resolve(client));
    client.once('error', reject);
    client.once('close', () => reject(new Error('Redis closed the connection')));
  });
}
