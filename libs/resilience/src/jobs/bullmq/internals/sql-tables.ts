// Our own statements on BullMQ's tables, for PostgreSQL and the embedded store.

export interface SqlRunner {
  query(sql: string, params: unknown[]): PromiseLike<{ rows: unknown[] }>;
}

/** The time on the store's clock, in milliseconds. */
export const STORE_NOW = '(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

const PROBE = `
  INSERT INTO meta (queue, field, value) VALUES ($1, 'resilience-probed-at', ${STORE_NOW}::text)
  ON CONFLICT (queue, field) DO UPDATE SET value = EXCLUDED.value
  RETURNING value AS now`;

/** What the role may not do that BullMQ's functions need. Takes the schema. */
export const MISSING_RIGHTS = `
  SELECT format('%s on %s', privilege, relname) AS missing
  FROM pg_class
  JOIN pg_namespace ON pg_namespace.oid = relnamespace
  CROSS JOIN unnest(ARRAY['SELECT', 'INSERT', 'UPDATE', 'DELETE', 'USAGE']) AS privilege
  WHERE nspname = $1
    AND CASE
      WHEN relname IN ('job', 'meta') AND privilege <> 'USAGE' THEN NOT has_table_privilege(pg_class.oid, privilege)
      WHEN relname IN ('job_log', 'event') AND privilege = 'INSERT' THEN NOT has_table_privilege(pg_class.oid, privilege)
      WHEN relname IN ('job_seq', 'event_seq') AND privilege = 'USAGE'
        THEN NOT has_sequence_privilege(pg_class.oid, 'USAGE, UPDATE')
    END
  ORDER BY 1`;

export async function probeTables(store: SqlRunner, queueName: string): Promise<number> {
  const { rows } = await store.query(PROBE, [queueName]);
  return Number((rows[0] as { now: string }).now);
}

/** Takes the queues and the time. */
export function queuesWithDueJobsSql(schema: string): string {
  return `
    SELECT name FROM unnest($1::text[]) AS lane (name)
    WHERE (SELECT true FROM "${schema}".job WHERE queue = lane.name AND state = 'waiting' ORDER BY priority, seq LIMIT 1)
       OR (SELECT min(process_at_ms) FROM "${schema}".job WHERE queue = lane.name AND state = 'delayed') <= $2`;
}

/** Whether this is the statement with which BullMQ subscribes to new jobs. */
export function isListenStatement(sql: string): boolean {
  return /^LISTEN /m.test(sql);
}

/** What BullMQ's functions send to wake a worker. */
export function jobNotification(queueName: string): { channel: string; payload: string } {
  return { channel: 'bullmq_jobs', payload: queueName };
}
