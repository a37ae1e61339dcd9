// Our statements on single jobs in BullMQ's tables. Those that may run in the app's transaction name the schema, give
// only text, and use each parameter once and in order, so that a query builder can turn them into its own.
import { waitForDiskSql } from '../../../stores/postgres/session.js';
import type { JobChange } from '../../job-store.js';
import { DEFAULT_LANE } from '../../jobs-settings.js';
import { mustBeReviewed } from '../../journal.js';
import type { DriverOptions, JobRows } from '../../stores/store-driver.js';
import { EFFECTS_FORMAT, ENDLESS, LANE_MARK, PLAIN_FORMAT } from '../stored-format.js';
import { ownerOf, type Sql } from './sql-metadata.js';

/** On this channel BullMQ's functions name a queue that has a new job. */
export const JOBS_CHANNEL = 'bullmq_jobs';

/** Those of a `JobRow`. */
export const ROW_COLUMNS = `queue, id, name, data, state, attempts_made AS attempts,
  added_at_ms::float8 AS "enqueuedAt", seq::float8 AS "order", failed_reason AS "failedReason"`;

/** Longer than any entry that has a result, without that result. */
const LONGEST_HEAD = 1500;
const WAKE_WORKERS = `pg_notify('${JOBS_CHANNEL}', queue)::text AS woken`;
const WAIT_FOR_DISK = `${waitForDiskSql('transaction')} AS durable`;
const NOT_FAILED = 'failed_reason = NULL, stacktrace = NULL,';

/** Every write of ours updates the job's row, so the row's `xmin` is its revision. */
const CONDITIONS = { token: 'lock_token', addedAt: 'added_at_ms', revision: 'xmin::text' };

export function sqlJobs(sql: Sql, { schema, queueName }: DriverOptions): JobRows {
  const ours = `"${schema}"`;
  const claims = `'${ownerOf(queueName, 'claims')}'`;
  const lanesOwner = `'${ownerOf(queueName, 'lanes')}'`;
  const lanes = `${ours}.meta WHERE queue = ${lanesOwner}`;
  const inAnyLane = `queue = ANY (ARRAY(SELECT '${queueName}${LANE_MARK}' || value FROM ${lanes}) || '${queueName}'::text)`;
  const nextPlace = `nextval('${ours}.job_seq')`;
  const timing = `(CASE WHEN delay > 0 THEN 'delayed' ELSE 'waiting' END)::${ours}.job_state,
    "addedAt", "addedAt" + nullif(delay, 0), delay`;
  const given = `json_to_recordset($1::text::json) AS given (id text, name text, lane text, "laneKey" text,
    data text, options text, "addedAt" bigint, delay bigint, "mayExist" boolean)`;

  const queueOf = (lane: string): string =>
    `concat('${queueName}', '${LANE_MARK}' || nullif(${lane}, '${DEFAULT_LANE}'))`;

  // Release 0.2.0 removes its claim at once, so after ours we look again in the other lanes that the type has had.
  // Only a function sees what is newer than its statement. This one gives -1 for no job, and changes none of ours.
  const isAddedMeanwhile = `EXISTS (
    SELECT FROM unnest(ARRAY(SELECT value FROM ${lanes} AND field = value || substr("laneKey", length(lane) + 1))
      || '${DEFAULT_LANE}'::text) AS other
    WHERE other <> claim AND ${ours}.reprocess_job(${queueOf('other')}, id, 'waiting-children', false, false, false) <> -1)`;

  // A statement does not see a job that another is adding to another lane just then. So it claims the id for its lane,
  // and follows a claim that is there. A claim stays until `tidy`, when no statement is left that missed its job.
  // Jobs get their places in the order given, and are inserted in the order of their ids, so that two batches cannot deadlock.
  const insert = `
    WITH given AS MATERIALIZED (
      SELECT *, ${nextPlace} AS seq FROM ${given}
    ), absent AS MATERIALIZED (
      SELECT DISTINCT ON (id COLLATE "C") * FROM given
      WHERE NOT "mayExist" OR (SELECT true FROM ${ours}.job WHERE ${inAnyLane} AND id = given.id LIMIT 1) IS NULL
      ORDER BY id COLLATE "C", seq
    ), noted AS (
      INSERT INTO ${ours}.meta (queue, field, value)
      SELECT DISTINCT ${lanesOwner}, "laneKey", lane FROM absent WHERE lane <> '${DEFAULT_LANE}' ON CONFLICT DO NOTHING
    ), claimed AS (
      INSERT INTO ${ours}.meta AS claim (queue, field, value)
      SELECT ${claims}, id, lane FROM absent WHERE "mayExist" AND (lane <> '${DEFAULT_LANE}' OR EXISTS (SELECT FROM ${lanes}))
      ON CONFLICT (queue, field) DO UPDATE SET value = claim.value RETURNING field, value
    ), placed AS MATERIALIZED (
      SELECT *, (SELECT jsonb_object_agg(field, value) FROM claimed)->>id AS claim FROM absent
    )
    INSERT INTO ${ours}.job (queue, id, name, data, opts, max_attempts, seq, state, added_at_ms, process_at_ms, delay_ms)
    SELECT ${queueOf('coalesce(claim, lane)')}, id, name, data::jsonb, options::jsonb, ${ENDLESS}, seq, ${timing}
    FROM placed WHERE claim IS NULL OR NOT ${isAddedMeanwhile}
    ON CONFLICT (queue, id) DO NOTHING
    RETURNING id, ${WAKE_WORKERS}, ${WAIT_FOR_DISK}`;

  const read = `
    SELECT json_strip_nulls(to_json(found))::text AS json FROM (
      SELECT ${ROW_COLUMNS}, CASE WHEN state = 'delayed' THEN process_at_ms END AS "dueAt", finished_at_ms AS "endedAt",
        return_value AS result, stacktrace->>-1 AS stack, xmin::text AS revision,
        ARRAY(
          SELECT CASE WHEN strpos(left(row, ${LONGEST_HEAD}), ',"result":') = 0 THEN row
            ELSE split_part(left(row, ${LONGEST_HEAD}), ',"result":', 1) || '}' END
          FROM ${ours}.job_log WHERE queue = job.queue AND job_id = job.id ORDER BY idx
        ) AS log
      FROM ${ours}.job WHERE ${inAnyLane} AND id = $1::text
    ) AS found`;

  const replace = `
    WITH replaced AS (
      UPDATE ${ours}.job
      SET (name, data, opts, state, added_at_ms, process_at_ms, delay_ms) =
          (SELECT name, data::jsonb, options::jsonb, ${timing} FROM ${given}),
        seq = ${nextPlace}, ${NOT_FAILED} finished_at_ms = NULL, return_value = NULL,
        attempts_made = 0, stalled_count = 0, progress = '1'
      WHERE queue = $2::text AND id = $3::text AND xmin::text = $4::text
      RETURNING queue, id
    ), forgotten AS (
      DELETE FROM ${ours}.job_log AS log USING replaced
      WHERE log.queue = replaced.queue AND job_id = replaced.id AND idx > 0
    ), logged AS (
      INSERT INTO ${ours}.job_log (queue, job_id, idx, row) SELECT queue, id, 0, $5::text FROM replaced
      ON CONFLICT (queue, job_id, idx) DO UPDATE SET row = EXCLUDED.row
    )
    SELECT ${WAKE_WORKERS}, ${WAIT_FOR_DISK} FROM replaced`;

  const findsRow = async (text: string, params: unknown[]): Promise<boolean> => (await sql(text, params)).length > 0;

  return {
    async insertIfAbsent(rows) {
      const added = await sql(insert, [JSON.stringify(rows)]);
      return added.map(({ id }) => id);
    },

    async read(id) {
      const [row] = await sql(read, [id]);
      return row && JSON.parse(row.json);
    },

    async readLog({ queue, id }) {
      const rows = await sql('SELECT row FROM job_log WHERE queue = $1 AND job_id = $2 ORDER BY idx', [queue, id]);
      return rows.map(({ row }) => row);
    },

    changeIf({ queue, id }, field, value, change) {
      const condition = `queue = $1 AND id = $2 AND ${CONDITIONS[field]} = $3`;
      if (change.to === 'removed') return findsRow(removeSql(condition, claims), [queue, id, value]);

      const { append = [] } = change;
      const rows = append.map((entry) => JSON.stringify(entry));
      const [assignments, ...values] = assignmentsOf(change);
      const text = appendSql(condition, assignments, change.to === 'waiting' || change.to === 'delayed');
      return findsRow(text, [queue, id, value, rows, mustBeReviewed(append), ...values]);
    },

    replaceIfUnchanged: ({ queue, id }, revision, row, logRow) =>
      findsRow(replace, [JSON.stringify([row]), queue, id, revision, logRow]),
  };
}

/** The id is then free for any lane. */
function removeSql(condition: string, claims: string): string {
  return `
    WITH removed AS (DELETE FROM job WHERE ${condition} RETURNING id),
      unclaimed AS (DELETE FROM meta WHERE queue = ${claims} AND field = (SELECT id FROM removed))
    SELECT FROM removed`;
}

/** `progress` counts the log's rows, since a statement that has waited for the job's lock sees that row anew, but not the log. */
function appendSql(condition: string, assignments: string, wakes: boolean): string {
  return `
    WITH changed AS (
      UPDATE job SET ${assignments}
        data = CASE WHEN $5 AND data->>'version' = '${PLAIN_FORMAT}'
          THEN data || '{"version": ${EFFECTS_FORMAT}}' ELSE data END,
        progress = to_jsonb(cardinality($4::text[]) + greatest(
          progress::bigint, (SELECT coalesce(max(idx) + 1, 0) FROM job_log WHERE queue = $1 AND job_id = $2)))
      WHERE ${condition}
      RETURNING queue, progress::bigint - cardinality($4::text[]) AS first
    ), logged AS (
      INSERT INTO job_log (queue, job_id, idx, row)
      SELECT $1, $2, first + position - 1, text FROM changed, unnest($4::text[]) WITH ORDINALITY AS added (text, position)
    )
    SELECT ${wakes ? WAKE_WORKERS : 'first'} FROM changed`;
}

function assignmentsOf(change: JobChange): [assignments: string, ...values: unknown[]] {
  const now = Date.now();
  if (change.to === 'waiting') {
    const place = `state = 'waiting', seq = nextval('job_seq'), process_at_ms = $6, delay_ms = 0`;
    return [`${place}, attempts_made = $7, finished_at_ms = NULL, ${NOT_FAILED}`, now, change.attempts];
  }
  if (change.to === 'delayed') {
    const { waitMs } = change;
    return [`state = 'delayed', process_at_ms = $6, delay_ms = $7, finished_at_ms = NULL,`, now + waitMs, waitMs];
  }
  if (change.to === 'succeeded') {
    const result = JSON.stringify(change.result ?? null);
    return [`state = 'completed', finished_at_ms = $6, return_value = $7::text::jsonb, ${NOT_FAILED}`, now, result];
  }
  return [''];
}
