import { propertyOf } from '../core/failure/causes.js';
import { checkPackages } from '../packages/optional-packages.js';

export interface StoreAddress {
  readonly url: string;
  /** The app's own options for pg or ioredis. */
  readonly connection?: object | undefined;
}

export function storeKindOf(url: string): 'postgres' | 'redis' | 'embedded' {
  if (url === 'embedded') return 'embedded';
  return /^redis/i.test(url) ? 'redis' : 'postgres';
}

/** Checks the driver that a section's URL needs, and the options for it that `forRoot` got under `optionName`. */
export function checkStoreAddress(section: string, optionName: string, { url, connection }: StoreAddress): void {
  checkPackages(`resilience.${section}`, [storeKindOf(url) === 'redis' ? 'ioredis' : 'pg']);
  checkConnectionOptions(optionName, `${section}.url`, connection);
}

/** Refuses an option of `forRoot` that pg or ioredis would misread. It quotes no value, since any may be secret. */
export function checkConnectionOptions(name: string, urlKey: string, options: unknown): void {
  if (options === undefined) return;
  if (typeof options !== 'object' || options === null || Array.isArray(options)) {
    throw new TypeError(`${name} must be an object of options for pg or ioredis. A URL goes in ${urlKey}.`);
  }
  if (typeof propertyOf(options, 'connect') === 'function') {
    throw new TypeError(`${name} takes options, not a client or a pool. The store opens its own connections.`);
  }
}

/** The URL's user and password, without the parts that it leaves out. */
export function credentialsOf(url: string): { username?: string; password?: string } {
  // From the text, since a parsed URL has encoded some characters and left a lone % as it was.
  const [, username, password] = /^\w+:\/\/([^:/?#]*)(?::([^/?#]*))?@/.exec(url) ?? [];
  return {
    ...(username && { username: decodeIfEncoded(username) }),
    ...(password && { password: decodeIfEncoded(password) }),
  };
}

/** Text that cannot be percent-encoding, such as `50%off`, was meant as it is written. */
function decodeIfEncoded(text: string): string {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}
