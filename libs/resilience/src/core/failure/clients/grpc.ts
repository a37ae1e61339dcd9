import { propertyOf, unlessItThrows } from '../causes.js';
import { inDoubt, maybeDone } from '../failure.js';
import { firstOf, only } from '../rules.js';

export const GrpcStatus = {
  CANCELLED: 1,
  INVALID_ARGUMENT: 3,
  DEADLINE_EXCEEDED: 4,
  NOT_FOUND: 5,
  ALREADY_EXISTS: 6,
  PERMISSION_DENIED: 7,
  RESOURCE_EXHAUSTED: 8,
  FAILED_PRECONDITION: 9,
  ABORTED: 10,
  OUT_OF_RANGE: 11,
  INTERNAL: 13,
  UNAVAILABLE: 14,
  UNAUTHENTICATED: 16,
} as const;

/** gRPC's own `Retry-After`. */
export const RETRY_AFTER_TRAILER = 'grpc-retry-pushback-ms';
/** Ours, since no status code says it. */
export const MAY_HAVE_HAPPENED_TRAILER = 'may-have-happened';

const REFUSED_CREDENTIAL: number[] = [GrpcStatus.UNAUTHENTICATED, GrpcStatus.PERMISSION_DENIED];

const recognizeStatus = firstOf(
  [maybeDone('server'), [GrpcStatus.UNAVAILABLE, GrpcStatus.ABORTED, GrpcStatus.INTERNAL]],
  [maybeDone('throttled'), GrpcStatus.RESOURCE_EXHAUSTED],
  [maybeDone('timeout'), GrpcStatus.DEADLINE_EXCEEDED],
  [maybeDone('permanent'), [GrpcStatus.INVALID_ARGUMENT, GrpcStatus.OUT_OF_RANGE, GrpcStatus.FAILED_PRECONDITION]],
  [maybeDone('permanent'), [GrpcStatus.NOT_FOUND, GrpcStatus.ALREADY_EXISTS, REFUSED_CREDENTIAL]],
);

/** grpc-js, and so Nest's gRPC client. */
export const recognizeGrpcError = only(
  (error) => trailersOf(error) !== undefined,
  // A server that has sent its headers, and then passes on its own client's error, gives the very same error.
  [maybeDone('connect'), { code: GrpcStatus.UNAVAILABLE, details: /No connection established|Name resolution failed/ }],
  // It may be the reply that was too large.
  [inDoubt('caller-mistake'), { code: GrpcStatus.RESOURCE_EXHAUSTED, details: /message .*larger than/ }],
  (error) => ({
    kind: recognizeStatus(propertyOf(error, 'code'))?.kind ?? 'other',
    mayHaveHappened: trailersOf(error)?.[MAY_HAVE_HAPPENED_TRAILER] !== 'false',
  }),
);

export function isRefusedGrpcCredential(error: unknown): boolean {
  return trailersOf(error) !== undefined && REFUSED_CREDENTIAL.includes(propertyOf(error, 'code') as number);
}

/** The wait that the server asked for, in milliseconds. One that is negative or unreadable means "do not retry". */
export function grpcPushbackOf(error: unknown): number | 'never' | undefined {
  const wait = trailersOf(error)?.[RETRY_AFTER_TRAILER];
  if (wait === undefined) return undefined;
  return typeof wait === 'string' && /^\d+$/.test(wait) ? Number(wait) : 'never';
}

/** Undefined for an error that is not gRPC's. */
function trailersOf(error: unknown): Record<string, unknown> | undefined {
  if (typeof propertyOf(error, 'code') !== 'number' || typeof propertyOf(error, 'details') !== 'string') return;
  return unlessItThrows(() => ({ ...(error as { metadata: { getMap(): object } }).metadata.getMap() }));
}
