import { causes, propertyOf } from '../../core/failure/causes.js';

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
  // Redis: a refused login, a missing right, a cluster, a server that is too old.
  /^(WRONGPASS|NOAUTH|NOPERM|MOVED|CROSSSLOT) |^Redis version needs/,
  // pg and PgBouncer, which give these no code of their own.
  /does not support SSL|password must be a|authentication failed|no such database|unsupported startup parameter/,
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
