/** A getter can make up causes without end. */
export const MOST_CAUSES = 1000;

/** Reads a property of anything that may be thrown, or a path of them, even where reading throws. */
export function propertyOf(value: unknown, ...path: (string | symbol)[]): unknown {
  try {
    for (const key of path) value = (value as Record<string | symbol, unknown> | undefined)?.[key];
    return value;
  } catch {
    return undefined;
  }
}

/** For any other look at a thrown value: even `instanceof` throws on a revoked proxy. */
export function unlessItThrows<T>(look: () => T): T | undefined {
  try {
    return look();
  } catch {
    return undefined;
  }
}

/** The error that this one wraps. TypeORM, Prisma and Sequelize each have their own place for it. */
export function causeOf(error: unknown): unknown {
  const name = propertyOf(error, 'name');
  return (
    propertyOf(error, 'cause') ??
    propertyOf(error, 'driverError') ??
    propertyOf(error, 'meta', 'driverAdapterError') ??
    (typeof name === 'string' && name.startsWith('Sequelize') ? propertyOf(error, 'parent') : undefined)
  );
}

/** An aggregate's errors. Those of a very long list that go unread count as one unknown error. */
export function membersOf(error: unknown): readonly unknown[] {
  const members = propertyOf(error, 'errors');
  const copy = (list: unknown[]): unknown[] =>
    list.length > MOST_CAUSES ? [...list.slice(0, MOST_CAUSES), undefined] : [...list];
  return unlessItThrows(() => (Array.isArray(members) ? copy(members) : undefined)) ?? [];
}

/** The error, then all that it wraps along `cause` and `errors[]`: outermost first, and each once. */
export function causes(error: unknown, stopsAt?: (link: unknown) => unknown): unknown[] {
  const found = new Set([error]);
  for (const link of found) {
    if (stopsAt?.(link)) continue;
    for (const inner of [causeOf(link), ...membersOf(link)]) {
      if (inner !== undefined && found.size < MOST_CAUSES) found.add(inner);
    }
  }
  return [...found];
}
