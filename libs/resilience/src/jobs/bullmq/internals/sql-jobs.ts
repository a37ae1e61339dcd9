// Our statements on one job in BullMQ's tables. They compare `state::text`: with stale statistics, a plain `state`
// lets the planner walk a partial index instead of the primary key.
import { waitForDiskSql } from '../../../stores/postgres/session.js';
import type { JobChange } from '../../job-store.js';
import { EFFECTS_FORMAT, ENDLESS_ATTEMPTS, PLAIN_FORMAT } from '../stored-format.js';
import type { JobKey, JobRow, JobRows, LogRows, NewRow } from '../stored-format.js';
import type { SqlRunner } from './sql-tables.js';

/** Longer than any entry that has a result, without that result. */
const LONGEST_HEAD = 1500;
const WAKE_WORKERS = `pg_notify('bullmq_jobs', queue)::text`;

/** Every write of ours updates the job's row, so the row's `xmin` is its revision. It may run in the app's transaction. */
function readSql(schema: string): string {
  return `
    SELECT name, data::text, state::text, attempts_made, added_at_ms, process_at_ms, finished_at_ms, return_value::text,
      stacktrace->>-1 AS stack, xmin::text AS revision,
      array_to_json(ARRAY(
        SELECT CASE WHEN strpos(left(row, ${LONGEST_HEAD}), ',"result":') = 0 THEN row
          ELSE split_part(left(row, ${LONGEST_HEAD}), ',"result":', 1) || '}' END
        FROM "${schema}".job_log WHERE queue = job.queue AND job_id = job.id ORDER BY idx
      ))::text AS log
    FROM "${schema}".job WHERE queue = $1 AND id = $2`;
}

const READ_LOG = 'SELECT row FROM job_log WHERE queue = $1 AND job_id = $2 ORDER BY idx';

/**
 * Takes the queue, the id, the rows, whether the job now needs a review, and what the condition needs.
 * `progress` counts the log's rows, since a statement that has waited for the job's lock sees that row anew, but not the log.
 */
function appendSql(condition: string, changes = '', wakes = false): string {
  return `
    WITH changed AS (
      UPDATE job SET ${changes}
        data = CASE WHEN $4 AND data->>'version' = '${PLAIN_FORMAT}'
          THEN data || '{"version": ${EFFECTS_FORMAT}}' ELSE data END,
        progress = to_jsonb(cardinality($3::text[]) + greatest(
          progress::bigint, (SELECT coalesce(max(idx) + 1, 0) FROM job_log WHERE queue = $1 AND job_id = $2)))
      WHERE queue = $1 AND id = $2 AND ${condition}
      RETURNING queue, progress::bigint - cardinality($3::text[]) AS first
    ), logged AS (
      INSERT INTO job_log (queue, job_id, idx, row)
      SELECT $1, $2, first + position - 1, text FROM changed, unnest($3::text[]) WITH ORDINALITY AS added (text, position)
    )
    SELECT ${wakes ? WAKE_WORKERS : 'first'} FROM changed`;
}

const APPEND_IF_LEASED = appendSql(`state::text = 'active' AND lock_token = $5`);
const APPEND_IF_PRESENT = appendSql('added_at_ms = $5');

const UNCHANGED = 'xmin::text = $5';
const NOT_FAILED = 'failed_reason = NULL, stacktrace = NULL,';
const CHANGES = {
  none: appendSql(UNCHANGED),
  waiting: appendSql(
    UNCHANGED,
    `state = 'waiting', seq = nextval('job_seq'), process_at_ms = $6, delay_ms = 0, attempts_made = $7,
     finished_at_ms = NULL, ${NOT_FAILED}`,
    true,
  ),
  delayed: appendSql(UNCHANGED, `state = 'delayed', process_at_ms = $6, delay_ms = $7, finished_at_ms = NULL,`, true),
  succeeded: appendSql(
    UNCHANGED,
    `state = 'completed', finished_at_ms = $6, return_value = $7::text::jsonb, ${NOT_FAILED}`,
  ),
};
const REMOVE = 'DELETE FROM job WHERE queue = $1 AND id = $2 AND xmin::text = $3 RETURNING id';

/**
 * BullMQ's `add_job` does not tell whether it added the job. This may run in the app's transaction: it names the
 * schema, and uses each parameter once and in order, so that a query builder can turn them into its own.
 */
function insertSql(schema: string): string {
  return `
    INSERT INTO "${schema}".job
      (queue, id, name, data, opts, state, added_at_ms, process_at_ms, delay_ms, max_attempts, seq)
    SELECT $1::text, $2::text, $3::text, $4::text::jsonb, $5::text::jsonb, $6::text::"${schema}".job_state,
      $7::bigint, $8::bigint, $9::bigint, ${ENDLESS_ATTEMPTS}, nextval('"${schema}".job_seq')
    WHERE NOT EXISTS (SELECT FROM "${schema}".meta WHERE queue = $10::text)
    ON CONFLICT (queue, id) DO NOTHING
    RETURNING ${WAKE_WORKERS} AS woken, ${waitForDiskSql('transaction')} AS durable`;
}

// They get their places in the order given, and are inserted in the order of their ids, so that two batches cannot deadlock.
const INSERT_MANY = `
  WITH given AS MATERIALIZED (
    SELECT row, nextval('job_seq') AS seq FROM jsonb_array_elements($2::text::jsonb) AS row
    WHERE NOT EXISTS (SELECT FROM meta WHERE queue = $3::text)
  ), added AS (
    INSERT INTO job (queue, id, name, data, opts, state, added_at_ms, process_at_ms, delay_ms, max_attempts, seq)
    SELECT $1, row->>0, row->>1, (row->>2)::jsonb, (row->>3)::jsonb, (row->>4)::job_state,
      (row->>5)::bigint, (row->>6)::bigint, (row->>7)::bigint, ${ENDLESS_ATTEMPTS}, seq
    FROM given ORDER BY (row->>0) COLLATE "C"
    ON CONFLICT (queue, id) DO NOTHING RETURNING queue, id
  )
  SELECT json_agg(id)::text AS ids, ${WAKE_WORKERS} AS woken FROM added GROUP BY queue`;

/** Like the insert, it may run in the app's transaction. */
function replaceSql(schema: string): string {
  return `
    WITH replaced AS (
      UPDATE "${schema}".job
      SET name = $1::text, data = $2::text::jsonb, opts = $3::text::jsonb, state = $4::text::"${schema}".job_state,
        added_at_ms = $5::bigint, process_at_ms = $6::bigint, delay_ms = $7::bigint, seq = nextval('"${schema}".job_seq'),
        ${NOT_FAILED} finished_at_ms = NULL, return_value = NULL, attempts_made = 0, stalled_count = 0, progress = '1'
      WHERE queue = $8::text AND id = $9::text AND xmin::text = $10::text
      RETURNING queue, id
    ), forgotten AS (
      DELETE FROM "${schema}".job_log AS log USING replaced
      WHERE log.queue = replaced.queue AND job_id = replaced.id AND idx > 0
    ), logged AS (
      INSERT INTO "${schema}".job_log (queue, job_id, idx, row) SELECT queue, id, 0, $11::text FROM replaced
      ON CONFLICT (queue, job_id, idx) DO UPDATE SET row = EXCLUDED.row
    )
    SELECT ${WAKE_WORKERS} AS woken, ${waitForDiskSql('transaction')} AS durable FROM replaced`;
}

function valuesOf({ name, data, options, addedAt, dueAt }: NewRow): unknown[] {
  const timing = dueAt === undefined ? ['waiting', addedAt, null, 0] : ['delayed', addedAt, dueAt, dueAt - addedAt];
  return [name, data, options, ...timing];
}

/** The statements that run for every job, step or effect, with a name for each. */
export function jobStatementsToPrepare(schema: string): [text: string, name: string][] {
  return [
    [insertSql(schema), 'insert_job'],
    [readSql(schema), 'read_job'],
    [CHANGES.waiting, 'requeue_job'],
    [READ_LOG, 'read_log'],
    [APPEND_IF_LEASED, 'append_if_leased'],
    [APPEND_IF_PRESENT, 'append_if_present'],
  ];
}

export class SqlJobs implements JobRows {
  private readonly insert: string;
  private readonly laneNotes: string;

  constructor(
    private readonly store: SqlRunner,
    private readonly schema: string,
    queueName: string,
  ) {
    this.insert = insertSql(schema);
    this.laneNotes = `${queueName}~notes-lanes`;
  }

  insertIfAbsent({ queue, id }: JobKey, row: NewRow, unlessLanes: boolean): Promise<boolean> {
    return this.findsRow(this.insert, [queue, id, ...valuesOf(row), unlessLanes ? this.laneNotes : null]);
  }

  async insertManyIfAbsent(queue: string, rows: Map<string, NewRow>, unlessLanes: boolean): Promise<string[]> {
    const json = JSON.stringify([...rows].map(([id, row]) => [id, ...valuesOf(row)]));
    const [added] = await this.rows(INSERT_MANY, [queue, json, unlessLanes ? this.laneNotes : null]);
    return JSON.parse(added?.ids ?? '[]');
  }

  replaceIfUnchanged({ queue, id }: JobKey, revision: string, row: NewRow, logRow: string): Promise<boolean> {
    return this.findsRow(replaceSql(this.schema), [...valuesOf(row), queue, id, revision, logRow]);
  }

  async readType({ queue, id }: JobKey): Promise<string | undefined> {
    const sql = `SELECT data->>'type' AS type FROM "${this.schema}".job WHERE queue = $1 AND id = $2`;
    const [row] = await this.rows(sql, [queue, id]);
    return row?.type;
  }

  async read({ queue, id }: JobKey): Promise<JobRow | undefined> {
    const [row] = await this.rows(readSql(this.schema), [queue, id]);
    if (!row) return undefined;
    return {
      name: row.name!,
      data: JSON.parse(row.data!),
      state: row.state!,
      attempts: Number(row.attempts_made),
      addedAt: Number(row.added_at_ms),
      dueAt: row.state === 'delayed' ? Number(row.process_at_ms) : undefined,
      stack: row.stack ?? undefined,
      endedAt: Number(row.finished_at_ms) || undefined,
      result: JSON.parse(row.return_value ?? 'null') ?? undefined,
      log: JSON.parse(row.log!),
      revision: row.revision!,
    };
  }

  async readLog({ queue, id }: JobKey): Promise<string[]> {
    const rows = await this.rows(READ_LOG, [queue, id]);
    return rows.map(({ row }) => row!);
  }

  appendIfLeased(key: JobKey, token: string, log: LogRows): Promise<boolean> {
    return this.append(APPEND_IF_LEASED, key, log, token);
  }

  appendIfPresent(key: JobKey, addedAt: number, log: LogRows): Promise<boolean> {
    return this.append(APPEND_IF_PRESENT, key, log, addedAt);
  }

  changeIfUnchanged(key: JobKey, revision: string, log: LogRows, change: JobChange): Promise<boolean> {
    const now = Date.now();
    switch (change.to) {
      case undefined:
        return this.append(CHANGES.none, key, log, revision);
      case 'waiting':
        return this.append(CHANGES.waiting, key, log, revision, now, change.attempts);
      case 'delayed':
        return this.append(CHANGES.delayed, key, log, revision, now + change.waitMs, change.waitMs);
      case 'succeeded':
        return this.append(CHANGES.succeeded, key, log, revision, now, JSON.stringify(change.result ?? null));
      case 'removed':
        return this.findsRow(REMOVE, [key.queue, key.id, revision]);
    }
  }

  private append(sql: string, { queue, id }: JobKey, log: LogRows, ...params: unknown[]): Promise<boolean> {
    return this.findsRow(sql, [queue, id, log.rows, log.needsReview, ...params]);
  }

  private async findsRow(sql: string, params: unknown[]): Promise<boolean> {
    const rows = await this.rows(sql, params);
    return rows.length > 0;
  }

  private async rows(sql: string, params: unknown[]): Promise<Record<string, string | undefined>[]> {
    const { rows } = await this.store.query(sql, params);
    return rows as Record<string, string>[];
  }
}
