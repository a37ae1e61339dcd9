// Our statements over many jobs in BullMQ's tables. Each has one good plan, whatever the statistics say.
import { logger } from '../../logger.js';
import type { Backlog, FoundRow, JobSearch, RowQuery } from '../../stores/store-driver.js';
import { UNCERTAIN_MARK } from '../stored-format.js';
import { type SqlRunner, STORE_NOW } from './sql-tables.js';

const ROWS_PER_SLICE = 4000;
const NEWER_THAN_ALL = Number.MAX_SAFE_INTEGER;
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

const COLUMNS = 'queue, id, name, data, state, attempts_made, added_at_ms, seq, failed_reason';
const NEWEST_FIRST = 'ORDER BY added_at_ms DESC, seq DESC';
const MAY_MATCH = `
  ($1 = '' OR strpos(lower(concat(substr(id, 5), ' ', name, ' ', data->>'args') COLLATE "C"), $1) > 0)
  AND (NOT $2 OR ${IS_UNCERTAIN})`;

// Reads on in each range of the index. The last row that it read of a range comes back too, to go on from.
const SLICE = `
  SELECT found.*
  FROM unnest($4::text[], $5::text[], $6::text[]::job_state[], $7::bigint[], $8::bigint[])
      AS range (queue, type, state, added_at, place),
    LATERAL (
      SELECT *, row_number() OVER (${NEWEST_FIRST}) = $3 AS is_last FROM (
        SELECT ${COLUMNS} FROM job
        WHERE queue = range.queue AND ${TYPE} = range.type AND state = range.state
          AND (added_at_ms, seq) < (range.added_at, range.place)
        ${NEWEST_FIRST} LIMIT $3
      ) AS read
    ) AS found
  WHERE is_last OR (${MAY_MATCH})
  ${NEWEST_FIRST} LIMIT $9`;

const WITHOUT_INDEX = `
  SELECT ${COLUMNS} FROM job
  WHERE queue = ANY ($4) AND ($5::text IS NULL OR ${TYPE} = $5) AND state::text = ANY ($6)
    AND (added_at_ms, seq) < ($7, $8) AND ${MAY_MATCH}
  ${NEWEST_FIRST} LIMIT $3`;

// The oldest of all, since the next to run may be a newer one. A job that was never delayed has no process_at_ms.
const BACKLOG = `
  SELECT state::text, CASE WHEN state IN ('waiting', 'delayed') THEN coalesce(${TYPE}, '') END AS type,
    count(*) AS count, count(*) FILTER (WHERE state = 'failed' AND ${IS_UNCERTAIN}) AS uncertain,
    min(coalesce(process_at_ms, added_at_ms)) AS due_at
  FROM job WHERE queue = $1 GROUP BY job.state, 2`;

// Every worker's check for stalled jobs leaves its time.
const IDLE_QUEUES = `
  SELECT queue FROM meta WHERE CASE WHEN field = 'stalled-check' THEN value::bigint < ${STORE_NOW} - $1 END`;

/** The jobs of one type and state in one queue, from a position on. */
type Range = [queue: string, type: string, state: string, addedAt: unknown, seq: unknown];

// oxlint-disable-next-line typescript/no-explicit-any -- as a driver gives it
type Row = Record<string, any>;

export class SqlSearch implements JobSearch {
  private hasIndex = false;
  private hasWarned = false;

  constructor(
    private readonly store: SqlRunner,
    private readonly schema: string,
  ) {}

  async *scan(query: RowQuery): AsyncGenerator<FoundRow[]> {
    yield* (await this.findsIndex()) ? this.scanIndex(query) : this.scanTable(query);
  }

  async readBacklog(queueName: string): Promise<Backlog> {
    const counts: Record<string, number> = {};
    const pendingByType = new Map<string, number>();
    let uncertain = 0;
    let earliestDueAt = Infinity;
    for (const { state, type, ...row } of await this.rows(BACKLOG, [queueName])) {
      counts[state] = (counts[state] ?? 0) + Number(row.count);
      uncertain += Number(row.uncertain);
      if (type === null) continue;
      pendingByType.set(type, (pendingByType.get(type) ?? 0) + Number(row.count));
      earliestDueAt = Math.min(earliestDueAt, Number(row.due_at));
    }
    return { counts, uncertain, pendingByType, earliestDueAt };
  }

  async queuesWithoutWorker(forMs: number): Promise<string[]> {
    const rows = await this.rows(IDLE_QUEUES, [forMs]);
    return rows.map(({ queue }) => queue);
  }

  private async *scanIndex(query: RowQuery): AsyncIterable<FoundRow[]> {
    const { queues, type, states, text, onlyUncertain, limit, isExact } = query;
    const kinds = type ? queues.map((queue) => ({ queue, type })) : await this.rows(TYPES, [queues]);
    let ranges = kinds.flatMap((kind) =>
      states.map((state): Range => [kind.queue, kind.type, state, ...startOf(query)]),
    );

    // A text that many jobs have is found among the first few.
    for (let size = limit; ranges.length > 0; size = Math.min(size * 4, Math.ceil(ROWS_PER_SLICE / ranges.length))) {
      const columns = [0, 1, 2, 3, 4].map((index) => ranges.map((range) => range[index]));
      const rows = await this.rows(SLICE, [text, onlyUncertain, size, ...columns, isExact ? limit : null]);
      yield rows.map(foundRow);
      if (isExact) return;

      const unfinished = rows.filter((row) => row.is_last && Number(row.added_at_ms) >= query.oldestWanted());
      ranges = unfinished.map((row) => [row.queue, row.data.type, row.state, row.added_at_ms, row.seq]);
    }
  }

  private async *scanTable(query: RowQuery): AsyncIterable<FoundRow[]> {
    const { queues, type, states, text, onlyUncertain } = query;
    const size = query.isExact ? query.limit : Math.max(query.limit, ROWS_PER_SLICE);
    let from: unknown[] = startOf(query);
    while (query.oldestWanted() === 0) {
      const rows = await this.rows(WITHOUT_INDEX, [text, onlyUncertain, size, queues, type, states, ...from]);
      yield rows.map(foundRow);
      const last = rows[size - 1];
      if (!last) return;
      from = [last.added_at_ms, last.seq];
    }
  }

  private async findsIndex(): Promise<boolean> {
    this.hasIndex ||= (await this.rows(HAS_INDEX, [])).length > 0;
    if (!this.hasIndex && !this.hasWarned) {
      const remedy = `CREATE INDEX CONCURRENTLY ${indexDefinition(this.schema)}`;
      logger.warn(`Each list of jobs reads the whole table, until its owner runs: ${remedy}`);
      this.hasWarned = true;
    }
    return this.hasIndex;
  }

  private async rows(sql: string, params: unknown[]): Promise<Row[]> {
    const { rows } = await this.store.query(sql, params);
    return rows as Row[];
  }
}

function startOf({ before }: RowQuery): [addedAt: number, seq: number] {
  return before ? [before.enqueuedAt, before.order] : [NEWER_THAN_ALL, 0];
}

function foundRow(row: Row): FoundRow {
  const { queue, id, name, data, state } = row;
  const position = { addedAt: Number(row.added_at_ms), order: Number(row.seq) };
  return { queue, id, name, data, state, ...position, attempts: row.attempts_made, failedReason: row.failed_reason };
}
