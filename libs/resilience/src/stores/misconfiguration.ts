import { causes, propertyOf } from '../core/failure/causes.js';

/** The store answers, but cannot work until someone changes it or the settings. The message says how. */
export class StoreSetupError extends Error {
  override readonly name = 'StoreSetupError';
}

/** By an error's name, code or message. */
const OUTAGES = [
  // The network, a timeout, a full disk.
  /\b(ECONN|EHOST|ENET)[A-Z]+|\b(ETIMEDOUT|EPIPE|ENOTFOUND|EAI_AGAIN|EADDRNOTAVAIL|ENOSPC|connect ENOENT)\b/,
  /\btimeout\b|timed out|^TimeoutError$|Connection (terminated|is closed)|closed the connection|not queryable/,
  // PostgreSQL: a lost connection, a conflict, too few resources, a restart, a bad disk, a lock's timeout, a standby.
  /^(080..|40...|53...|57...|58...|55P03|25006)$/,
  // PgBouncer, which gives all its errors one code.
  /_timeout\b|server (login|conn|shutting)|cannot connect to server|no more connections|does not allow connections/,
  // Redis: loading, busy, full, unable to save, or no primary.
  /\b(LOADING|BUSY|OOM|MISCONF|READONLY|UNBLOCKED|MASTERDOWN|NOREPLICAS)\b|max number of clients/,
];

const MISSING_REDIS_RIGHT = /no permissions to run the '([\w|]+)' command/;

/**
 * What is wrong with the setup, or undefined for an outage, which waiting mends. Only what is known as an outage counts
 * as one: a new instance that is held back by mistake delays a deploy, and one let through by mistake runs no job.
 */
export function misconfigurationIn(error: unknown): string | undefined {
  if (causes(error).some(isOutage)) return undefined;
  const message = String(propertyOf(error, 'message'));
  // Redis quotes the command, and quoted text is masked before it is shown.
  const [, command] = MISSING_REDIS_RIGHT.exec(message) ?? [];
  return command ? missingRedisRights([command]) : message;
}

export function missingRedisRights(commands: readonly string[]): string {
  return `NOPERM: the Redis user lacks the right ${commands.map((command) => `+${command}`).join(' ')}`;
}

function isOutage(link: unknown): boolean {
  const texts = ['name', 'code', 'message'].map((property) => String(propertyOf(link, property)));
  return texts.some((text) => OUTAGES.some((pattern) => pattern.test(text)));
}
