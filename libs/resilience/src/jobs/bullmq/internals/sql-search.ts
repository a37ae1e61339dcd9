// Our statements over many jobs in BullMQ's tables. Each has one good plan, whatever the statistics say.
import type { Position } from '../../job-search.js';
import { logger } from '../../logger.js';
import type { Backlog, JobSearch, RowQuery } from '../../stores/store-driver.js';
import { type JobRow, UNCERTAIN_MARK } from '../stored-format.js';
import { ROW_COLUMNS } from './sql-jobs.js';
import { type Sql, STORE_NOW } from './sql-metadata.js';

/** A text that many jobs have is found among the first few. */
const FIRST_SLICE = 1000;
const LATER_SLICES = 4000;
const TYPE = `(data->>'type')`;
const IS_UNCERTAIN = `starts_with(failed_reason, '${UNCERTAIN_MARK}')`;

/** Its condition is always true, and keeps the planner from choosing it for BullMQ's own statements. */
function indexDefinition(schema: string): string {
  return `job_search_idx ON "${schema}".job (queue, ${TYPE}, state, added_at_ms, seq) WHERE ${TYPE} IS NOT NULL`;
}

/** Building an index stops all writes, so this does it only where that takes a moment, and gives way to any obstacle. */
export function addSearchIndexSql(schema: string, mostBytes = 64 * 2 ** 20): string {
  return `DO $index$ BEGIN
    IF to_regclass('"${schema}".job_search_idx') IS NULL AND pg_relation_size('"${schema}".job') < ${mostBytes} THEN
      SET LOCAL lock_timeout TO '500ms';
      CREATE INDEX ${indexDefinition(schema)};
    END IF;
  EXCEPTION WHEN lock_not_available OR insufficient_privilege OR duplicate_table OR unique_violation
    OR read_only_sql_transaction THEN NULL;
  END $index$`;
}

const HAS_INDEX = `SELECT FROM pg_index WHERE indexrelid = to_regclass('job_search_idx') AND indisvalid`;

// One step through the index for each type, and not for each job.
const TYPES = `
  WITH RECURSIVE known (queue, type) AS (
    SELECT unnest($1::text[]), ''
    UNION ALL
    SELECT queue, (SELECT ${TYPE} FROM job WHERE queue = known.queue AND ${TYPE} > known.type ORDER BY 1 LIMIT 1)
    FROM known WHERE type IS NOT NULL
  )
  SELECT queue, type FROM known WHERE type > ''`;

const NEWEST_FIRST = 'ORDER BY added_at_ms DESC, seq DESC';
const MAY_MATCH = `
  ($1 = '' OR strpos(lower(concat(substr(id, 5), ' ', name, ' ', data->>'args') COLLATE "C"), $1) > 0)
  AND (NOT $2 OR ${IS_UNCERTAIN})`;

// Reads on in each range of the index. The last row that it read of a range comes back too, to go on from.
const SLICE = `
  SELECT ${ROW_COLUMNS}, is_last FROM (
    SELECT found.*
    FROM json_to_recordset($4::text::json) AS range (queue text, type text, state job_state, "enqueuedAt" int8, "order" int8),
      LATERAL (
        SELECT *, row_number() OVER (${NEWEST_FIRST}) = $3 AS is_last FROM (
          SELECT * FROM job
          WHERE queue = range.queue AND ${TYPE} = range.type AND state = range.state
            AND (added_at_ms, seq) < (range."enqueuedAt", range."order")
          ${NEWEST_FIRST} LIMIT $3
        ) AS read
      ) AS found
  ) AS job
  WHERE is_last OR (${MAY_MATCH})
  ${NEWEST_FIRST} LIMIT $5`;

const WITHOUT_INDEX = `
  SELECT ${ROW_COLUMNS} FROM job
  WHERE queue = ANY ($4) AND ($5::text IS NULL OR ${TYPE} = $5) AND state::text = ANY ($6)
    AND (added_at_ms, seq) < ($7, $8) AND ${MAY_MATCH}
  ${NEWEST_FIRST} LIMIT $3`;

// The oldest of all, since the next to run may be a newer one. A job that was never delayed has no process_at_ms.
const BACKLOG = `
  SELECT state::text, CASE WHEN state IN ('waiting', 'delayed') THEN coalesce(${TYPE}, '') END AS type,
    count(*)::int AS count, count(*) FILTER (WHERE state = 'failed' AND ${IS_UNCERTAIN})::int AS uncertain,
    min(coalesce(process_at_ms, added_at_ms))::float8 AS due_at
  FROM job WHERE queue = $1 GROUP BY job.state, 2`;

// Every worker's check for stalled jobs leaves its time.
const IDLE_QUEUES = `
  SELECT queue FROM meta WHERE CASE WHEN field = 'stalled-check' THEN value::bigint < ${STORE_NOW} - $1 END`;

export function sqlSearch(sql: Sql, schema: string): JobSearch {
  let hasIndex: boolean | undefined;

  async function findsIndex(): Promise<boolean> {
    const isFound = hasIndex || (await sql(HAS_INDEX, [])).length > 0;
    if (!isFound && hasIndex === undefined) {
      const remedy = `CREATE INDEX CONCURRENTLY ${indexDefinition(schema)}`;
      logger.warn(`Each list of jobs reads the whole table, until its owner runs: ${remedy}`);
    }
    hasIndex = isFound;
    return isFound;
  }

  return {
    async *scan(query) {
      yield* (await findsIndex()) ? scanIndex(sql, query) : scanTable(sql, query);
    },

    async readBacklog(queue) {
      const backlog: Backlog = { counts: {}, uncertain: 0, pendingByType: new Map(), earliestDueAt: Infinity };
      const { counts, pendingByType } = backlog;
      for (const { state, type, count, uncertain, due_at } of await sql(BACKLOG, [queue])) {
        counts[state] = (counts[state] ?? 0) + count;
        backlog.uncertain += uncertain;
        if (type === null) continue;
        pendingByType.set(type, (pendingByType.get(type) ?? 0) + count);
        backlog.earliestDueAt = Math.min(backlog.earliestDueAt, due_at);
      }
      return backlog;
    },

    queuesWithoutWorker: async (forMs) => (await sql(IDLE_QUEUES, [forMs])).map(({ queue }) => queue),
  };
}

/** A range is the jobs of one type and state in one queue, from a position on. */
async function* scanIndex(sql: Sql, query: RowQuery): ReturnType<JobSearch['scan']> {
  const { queues, type, states, text, onlyUncertain, limit, isExact } = query;
  const { enqueuedAt, order } = query.before;
  const kinds = type ? queues.map((queue) => ({ queue, type })) : await sql(TYPES, [queues]);
  let ranges: object[] = kinds.flatMap((kind) => states.map((state) => ({ ...kind, state, enqueuedAt, order })));

  for (let slice = FIRST_SLICE; ranges.length > 0; slice = LATER_SLICES) {
    const size = isExact ? limit : Math.ceil(slice / ranges.length);
    const params = [text, onlyUncertain, size, JSON.stringify(ranges), isExact ? limit : null];
    const rows = (await sql(SLICE, params)) as (JobRow & { is_last: boolean })[];
    const lastRows = isExact ? [] : rows.filter((row) => row.is_last);
    yield { rows, hasMore: lastRows.length > 0 };

    ranges = lastRows
      .filter((row) => row.enqueuedAt >= query.oldestWanted())
      .map(({ queue, data, state, enqueuedAt, order }) => ({ queue, type: data.type, state, enqueuedAt, order }));
  }
}

async function* scanTable(sql: Sql, query: RowQuery): ReturnType<JobSearch['scan']> {
  const { queues, type, states, text, onlyUncertain } = query;
  const size = query.isExact ? query.limit : Math.max(query.limit, LATER_SLICES);
  // Its first statement already reads the whole table.
  yield { rows: [], hasMore: true };

  let from: Position | undefined = query.before;
  while (from && query.oldestWanted() === 0) {
    const params: unknown[] = [text, onlyUncertain, size, queues, type, states, from.enqueuedAt, from.order];
    const rows = (await sql(WITHOUT_INDEX, params)) as JobRow[];
    from = rows[size - 1];
    yield { rows, hasMore: from !== undefined };
  }
}
