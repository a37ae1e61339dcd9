/** A promise, or the like of one: the queries of Prisma, Knex and Mongoose are not promises. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
