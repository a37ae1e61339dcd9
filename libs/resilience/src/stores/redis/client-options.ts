import { isIP } from 'node:net';
import type { ConnectionOptions } from 'node:tls';
import type { RedisOptions } from 'ioredis';
import { credentialsOf } from '../store-url.js';
import { STORE_TIMEOUT_MS } from '../timeouts.js';

/** ioredis's options, with a password that may be a function, as pg's may. */
export type OwnRedisOptions = Omit<RedisOptions, 'password'> & { password?: string | (() => string | Promise<string>) };

const DEFAULTS = {
  connectTimeout: STORE_TIMEOUT_MS,
  // Do not wait for a silent server to say goodbye.
  disconnectTimeout: 100,
  sentinelCommandTimeout: STORE_TIMEOUT_MS,
} satisfies RedisOptions;

/** A command fails at once while Redis is down. Its caller knows whether it is safe to repeat; ioredis does not. */
const REQUIRED = { enableOfflineQueue: false, maxRetriesPerRequest: 0, lazyConnect: false } satisfies RedisOptions;

/** The app's own options over those of the URL, which is read here because ioredis takes `REDISS://` for plain text. */
export function clientOptions(url: string, own: OwnRedisOptions = {}): OwnRedisOptions {
  const address = new URL(url);
  const options: OwnRedisOptions = { ...DEFAULTS, ...fromAddress(address), ...credentialsOf(url), ...own, ...REQUIRED };
  if (address.protocol !== 'rediss:' && !options.tls) return options;

  const tls = { ...serverName(options), ...(own.tls as ConnectionOptions) };
  // With Sentinel, ioredis uses `tls` only when told to, and never for the sentinels themselves.
  const forSentinels = address.protocol === 'rediss:' && { sentinelTLS: tls };
  return { ...forSentinels, ...options, tls, enableTLSForSentinelMode: true };
}

function fromAddress({ hostname, port, pathname, searchParams }: URL): RedisOptions {
  const options: RedisOptions = Object.fromEntries(searchParams);
  if (options.family) options.family = Number(options.family);
  if (hostname) options.host = hostname.replaceAll(/^\[|\]$/g, '');
  if (port) options.port = Number(port);
  if (pathname.length > 1) options.db = Number.parseInt(pathname.slice(1), 10);
  return options;
}

/** Node sends none unless told, and a server that hosts many needs it. With Sentinel the host is not known yet. */
function serverName({ host, sentinels }: OwnRedisOptions): { servername?: string } {
  return host && !isIP(host) && !sentinels ? { servername: host } : {};
}
