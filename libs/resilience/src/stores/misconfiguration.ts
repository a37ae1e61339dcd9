import { causes, propertyOf } from '../core/failure/causes.js';

/** The store answers, but cannot work until someone changes it or the settings. The message says how. */
export class StoreSetupError extends Error {
  override readonly name = 'StoreSetupError';
}

const NAMES = new Set(['StoreSetupError', 'UnsupportedPostgresVersionError', 'SchemaVersionMismatchError']);

const CODES = [
  // PostgreSQL: a refused login, no such database, a missing right, a bad setting in the URL's options.
  /^(28000|28P01|3D000|42501|42704|22023)$/,
  // Node: a certificate that is not trusted, or TLS to a port that has none.
  /CERT|^UNABLE_TO_VERIFY|^ERR_SSL_/,
];

const MESSAGES = [
  // Redis: a refused login, a missing right, no such database.
  /^(WRONGPASS|NOAUTH|NOPERM) |DB index is out of range|SELECT is not allowed/,
  // BullMQ: a Redis that is too old, and ioredis's `keyPrefix`.
  /^Redis version needs|does not support ioredis prefixes/,
  // pg and PgBouncer, which give these no code of their own.
  /does not support SSL|password must be a|authentication failed/,
  /no such database|unsupported startup parameter|statement pooling mode/,
];

/** Whether waiting cannot mend this, as it can an outage. */
export function isMisconfiguration(error: unknown): boolean {
  return causes(error).some((link) => {
    const text = (property: string): string => String(propertyOf(link, property));
    return (
      NAMES.has(text('name')) ||
      CODES.some((pattern) => pattern.test(text('code'))) ||
      MESSAGES.some((pattern) => pattern.test(text('message')))
    );
  });
}
