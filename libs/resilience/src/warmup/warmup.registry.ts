/**
 * A pool (pg, mysql2, TypeORM, Knex, Drizzle), a single connection with `query(sql)`,
 * or an async function, whose signal aborts when its round is over.
 */
export type WarmupTarget = object | ((signal: AbortSignal) => PromiseLike<unknown>);

/** Takes what warmup cannot find among the providers, such as the pool inside Prisma or Kysely. */
export class WarmupRegistry {
  private readonly targets = new Map<string, WarmupTarget>();
  private closed = false;

  /** Call it from a provider's factory, constructor or `onModuleInit`. `name` shows in health and metrics. */
  add(name: string, target: WarmupTarget): void {
    if (typeof name !== 'string' || name === '') {
      throw new TypeError("WarmupRegistry.add takes a name first, as in add('orders', pool).");
    }
    if (this.closed) {
      throw new Error(
        `WarmupRegistry.add("${name}") came after the app had started. Call it from a provider's factory, constructor or onModuleInit.`,
      );
    }
    if (this.targets.has(name) && this.targets.get(name) !== target) {
      throw new Error(`WarmupRegistry already has another "${name}". Give each target its own name.`);
    }
    this.targets.set(name, target);
  }

  /** @internal */
  close(): ReadonlyMap<string, WarmupTarget> {
    this.closed = true;
    return this.targets;
  }
}
