// The `migrate` command loads this file too, and runs without Nest.
import type { ResilienceSettings } from '../config/resilience.schema.js';

export const KEYS_TABLE = 'idempotency_key';

export interface KeysLocation {
  readonly url: string | undefined;
  readonly schema: string;
  readonly migrate: boolean;
  readonly isJobsSchema: boolean;
}

/** Where the keys are kept. In the jobs' store they follow the jobs' settings. */
export function keysLocationOf({ idempotency, jobs }: ResilienceSettings): KeysLocation {
  const url = idempotency.url ?? jobs?.url;
  const shared = url === jobs?.url ? jobs : undefined;
  const schema = idempotency.schema ?? shared?.schema ?? 'public';
  const migrate = url === 'embedded' || (idempotency.migrate ?? shared?.migrate ?? true);
  return { url, schema, migrate, isJobsSchema: shared?.enabled === true && schema === shared.schema };
}

/** The embedded store is there only while jobs use it. */
export function requireKeysUrl(handler: string, settings: ResilienceSettings): string {
  const { url } = keysLocationOf(settings);
  const hasEmbedded = settings.jobs?.enabled && settings.jobs.url === 'embedded';
  if (url !== undefined && (url !== 'embedded' || hasEmbedded)) return url;

  const advice = 'Set resilience.idempotency.url to a postgres:// or redis:// URL.';
  throw new Error(`${handler} is @Idempotent, but there is no store for its keys. ${advice}`);
}

/** The config allows only letters, digits and underscores in a schema's name. */
export function keysTableIn(schema: string): string {
  return `"${schema}".${KEYS_TABLE}`;
}

/** One statement, which replicas may run at once, and which needs no right where the table exists. */
export function keysTableScript(schema: string): string {
  return `DO $keys$ BEGIN
  PERFORM pg_advisory_xact_lock(hashtext('${KEYS_TABLE}'));
  IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = '${schema}') THEN CREATE SCHEMA "${schema}"; END IF;
  IF NOT EXISTS (SELECT FROM pg_tables WHERE schemaname = '${schema}' AND tablename = '${KEYS_TABLE}') THEN
    CREATE TABLE ${keysTableIn(schema)} (
      id text PRIMARY KEY,
      owner text NOT NULL,
      fingerprint text NOT NULL,
      answer text,
      lease_ends_at timestamptz NOT NULL,
      expires_at timestamptz NOT NULL
    );
    CREATE INDEX ON ${keysTableIn(schema)} (expires_at);
  END IF;
END $keys$;
`;
}
