import type { ConnectionOptions } from 'bullmq';
import { Redis, type RedisOptions } from 'ioredis';
import { type Backend, PATIENCE_MS } from './backend.js';

export class RedisBackend implements Backend {
  readonly takesTransactions = false;
  private readonly clients = new Set<Redis>();

  constructor(private readonly url: string) {}

  async connect(): Promise<ConnectionOptions> {
    // A caller is told that Redis is down, instead of waiting in the client for it to return.
    const client = this.open({
      lazyConnect: true,
      enableOfflineQueue: false,
      maxRetriesPerRequest: 0,
      commandTimeout: PATIENCE_MS,
    });
    // The rejection only says that the connection closed; the event says why.
    let reason: unknown;
    client.once('error', (error) => (reason = error));
    await client.connect().catch((error: unknown) => {
      this.clients.delete(client);
      client.disconnect();
      throw reason ?? error;
    });
    return client as ConnectionOptions;
  }

  workerConnection(): ConnectionOptions {
    return this.open({ maxRetriesPerRequest: null }) as ConnectionOptions;
  }

  async close(): Promise<void> {
    for (const client of this.clients) client.disconnect();
  }

  private open(
    options: Pick<RedisOptions, 'lazyConnect' | 'enableOfflineQueue' | 'maxRetriesPerRequest' | 'commandTimeout'>,
  ): Redis {
    const retryStrategy = (tries: number): number => Math.min(tries * 100, 1000);
    const client = new Redis(this.url, { connectTimeout: PATIENCE_MS, retryStrategy, ...options });
    this.clients.add(client);
    return client.on('error', () => {});
  }
}
