import type { Metadata, Topic } from '../../stores/store-driver.js';

/** Runs a statement on PostgreSQL or the embedded store, and gives its rows. */
// oxlint-disable-next-line typescript/no-explicit-any -- as a driver gives them
export type Sql = (text: string, params: unknown[]) => Promise<Record<string, any>[]>;

/** The time on the store's clock, in milliseconds. */
export const STORE_NOW = '(extract(epoch FROM clock_timestamp()) * 1000)::bigint';

/** Our metadata are rows of BullMQ's `meta` under a name that no queue has, so they need no table and no right of their own. */
export function ownerOf(queueName: string, topic: Topic | 'claims'): string {
  return typeof topic === 'string' ? `${queueName}~notes-${topic}` : topic.queue;
}

function upsert(value: string, ifPresent: string): string {
  return `
    INSERT INTO meta (queue, field, value) VALUES ($1, $2, ${value})
    ON CONFLICT (queue, field) DO UPDATE SET value = ${ifPresent} RETURNING value`;
}

export function sqlMetadata(sql: Sql, queueName: string): Metadata {
  const run = (text: string, topic: Topic, ...params: string[]): ReturnType<Sql> =>
    sql(text, [ownerOf(queueName, topic), ...params]);

  return {
    async read(topic) {
      const rows = await run('SELECT field, value FROM meta WHERE queue = $1', topic);
      return new Map(rows.map(({ field, value }) => [field, value]));
    },
    // An update that changes nothing, since only that returns a row which another transaction has just committed.
    async add(...args) {
      const [row] = await run(upsert('$3', 'meta.value'), ...args);
      return row!.value;
    },
    set: (...args) => run(upsert('$3', '$3'), ...args),
    async replace(...args) {
      const update = 'UPDATE meta SET value = $4 WHERE queue = $1 AND field = $2 AND value = $3 RETURNING field';
      return (await run(update, ...args)).length > 0;
    },
    remove: (...args) => run('DELETE FROM meta WHERE queue = $1 AND field = $2', ...args),
  };
}

export async function probeTables(sql: Sql, queueName: string): Promise<number> {
  const [row] = await sql(upsert(`${STORE_NOW}::text`, 'EXCLUDED.value'), [queueName, 'resilience-probed-at']);
  return Number(row!.value);
}
