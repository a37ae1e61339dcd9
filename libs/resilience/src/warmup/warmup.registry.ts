/** Takes what warmup cannot find among the providers, such as the pool inside Prisma or Kysely. */
export class WarmupRegistry {
  /** @internal */
  readonly targets = new Map<string, object>();
  /** @internal */
  private isClosed = false;

  /**
   * `target` is a pool, a connection with `query(sql)`, or an async function, whose signal aborts when its round
   * times out. Call this from a provider's factory, constructor or `onModuleInit`.
   */
  add(name: string, target: object | ((signal: AbortSignal) => PromiseLike<unknown>)): void {
    if (typeof name !== 'string') {
      throw new TypeError("WarmupRegistry.add takes a name first: add('orders', pool).");
    }
    if (this.isClosed) {
      throw new Error(`WarmupRegistry.add("${name}") came after the app had started. Use onModuleInit.`);
    }
    if (this.targets.has(name)) {
      throw new Error(`WarmupRegistry already has another "${name}". Choose a new name.`);
    }
    this.targets.set(name, target);
  }

  /** @internal */
  onApplicationBootstrap(): void {
    this.isClosed = true;
  }
}
