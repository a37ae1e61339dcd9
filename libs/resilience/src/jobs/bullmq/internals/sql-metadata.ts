import type { Metadata, Topic } from '../../stores/store-driver.js';
import type { SqlRunner } from './sql-tables.js';

/**
 * Metadata as rows of BullMQ's `meta`, under a name that no queue has, so it needs no table and no right of its own.
 * The statements may run in the app's transaction: they name the schema, and use each parameter once and in order.
 */
export class SqlMetadata implements Metadata {
  private readonly meta: string;

  constructor(
    private readonly store: SqlRunner,
    private readonly schema: string,
    private readonly queueName: string,
  ) {
    this.meta = `"${schema}".meta`;
  }

  async read(topic: Topic): Promise<Map<string, string>> {
    const rows = await this.rows(`SELECT field, value FROM ${this.meta} WHERE queue = $1`, [this.ownerOf(topic)]);
    return new Map(rows.map(({ field, value }) => [field!, value!]));
  }

  /** An update that changes nothing, since only that returns a row which another transaction has just committed. */
  async add(topic: Topic, key: string, text: string): Promise<string> {
    const sql = `
      INSERT INTO ${this.meta} AS note (queue, field, value) VALUES ($1, $2, $3)
      ON CONFLICT (queue, field) DO UPDATE SET value = note.value RETURNING value`;
    const [row] = await this.rows(sql, [this.ownerOf(topic), key, text]);
    return row!.value!;
  }

  async set(topic: Topic, key: string, text: string): Promise<void> {
    const sql = `
      INSERT INTO ${this.meta} (queue, field, value) VALUES ($1, $2, $3)
      ON CONFLICT (queue, field) DO UPDATE SET value = EXCLUDED.value`;
    await this.rows(sql, [this.ownerOf(topic), key, text]);
  }

  async replace(topic: Topic, key: string, read: string, text: string): Promise<boolean> {
    const sql = `UPDATE ${this.meta} SET value = $1 WHERE queue = $2 AND field = $3 AND value = $4 RETURNING field`;
    const rows = await this.rows(sql, [text, this.ownerOf(topic), key, read]);
    return rows.length > 0;
  }

  async remove(topic: Topic, key: string): Promise<void> {
    await this.rows(`DELETE FROM ${this.meta} WHERE queue = $1 AND field = $2`, [this.ownerOf(topic), key]);
  }

  async queueHolding(id: string, queueNames: readonly string[]): Promise<string | undefined> {
    const sql = `SELECT queue FROM "${this.schema}".job WHERE id = $1 AND queue = ANY (string_to_array($2, ','))`;
    const [row] = await this.rows(sql, [id, queueNames.join()]);
    return row?.queue;
  }

  private ownerOf(topic: Topic): string {
    return `${this.queueName}~notes-${topic}`;
  }

  private async rows(sql: string, params: unknown[]): Promise<Record<string, string>[]> {
    const { rows } = await this.store.query(sql, params);
    return rows as Record<string, string>[];
  }
}
