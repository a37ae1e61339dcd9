/** What each kind of store needs installed. */
export const PACKAGES = {
  postgres: ['bullmq', 'pg'],
  redis: ['bullmq', 'ioredis'],
  embedded: ['bullmq', '@electric-sql/pglite'],
} as const;
