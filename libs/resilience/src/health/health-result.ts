/** What a Terminus indicator returns: a status under a key, with any details beside it. */
export type HealthResult = Record<string, { status: 'up' | 'down'; [detail: string]: unknown }>;
