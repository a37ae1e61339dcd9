// A getter can make up causes without end.
const MOST_CAUSES = 1000;

/** Reads a property of anything that may be thrown, even where reading throws. */
export function read(value: unknown, key: string): unknown {
  try {
    return (value as Record<string, unknown> | undefined)?.[key];
  } catch {
    return undefined;
  }
}

/** The error that this one wraps. TypeORM and Prisma each have their own place for it. */
export function causeOf(error: unknown): unknown {
  return (
    read(error, 'cause') ?? read(error, 'driverError') ?? read(read(error, 'meta'), 'driverAdapterError')
  );
}

export function membersOf(error: unknown): readonly unknown[] {
  const members = read(error, 'errors');
  return Array.isArray(members) ? members : [];
}

/** The error, then all that it wraps along `cause` and `errors[]`: outermost first, and each once. */
export function causes(error: unknown): unknown[] {
  const found = new Set([error]);
  for (const link of found) {
    for (const inner of [causeOf(link), ...membersOf(link)]) {
      if (inner !== undefined && found.size < MOST_CAUSES) found.add(inner);
    }
  }
  return [...found];
}
