import { matches, propertyOf, unlessItThrows } from '../causes.js';
import { type Failure, failureTable, inDoubt, maybeDone } from '../failure.js';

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

const BY_STATUS = failureTable(
  [maybeDone('server'), [GrpcStatus.UNAVAILABLE, GrpcStatus.ABORTED, GrpcStatus.INTERNAL]],
  [maybeDone('throttled'), [GrpcStatus.RESOURCE_EXHAUSTED]],
  [maybeDone('timeout'), [GrpcStatus.DEADLINE_EXCEEDED]],
  [maybeDone('permanent'), [GrpcStatus.INVALID_ARGUMENT, GrpcStatus.OUT_OF_RANGE, GrpcStatus.FAILED_PRECONDITION]],
  [maybeDone('permanent'), [GrpcStatus.NOT_FOUND, GrpcStatus.ALREADY_EXISTS]],
  [maybeDone('permanent'), [GrpcStatus.UNAUTHENTICATED, GrpcStatus.PERMISSION_DENIED]],
);

const NOT_CONNECTED = /No connection established|Name resolution failed/;
const TOO_LARGE = /message .*larger than/;

interface GrpcError {
  readonly code: number;
  readonly details: string;
  readonly metadata: { getMap(): Record<string, unknown> };
}

/** grpc-js, and so Nest's gRPC client. */
export function recognizeGrpcError(error: unknown): Failure | undefined {
  const status = readStatus(error);
  if (!status) return undefined;
  const { code, details, trailers } = status;

  // A server that has sent its headers, and then passes on its own client's error, gives the very same error.
  if (code === GrpcStatus.UNAVAILABLE && NOT_CONNECTED.test(details)) return maybeDone('connect');
  // It may be the reply that was too large.
  if (code === GrpcStatus.RESOURCE_EXHAUSTED && TOO_LARGE.test(details)) return inDoubt('caller-mistake');

  const kind = BY_STATUS.get(code)?.kind ?? 'other';
  return { kind, mayHaveHappened: trailers[MAY_HAVE_HAPPENED_TRAILER] !== 'false' };
}

/** The wait that the server asked for, in milliseconds. One that is negative or unreadable means "do not retry". */
export function grpcPushbackOf(error: unknown): number | 'never' | undefined {
  const wait = readStatus(error)?.trailers[RETRY_AFTER_TRAILER];
  if (wait === undefined) return undefined;
  return matches(/^\d+$/, wait) ? Number(wait) : 'never';
}

export function isRefusedGrpcCredential(error: unknown): boolean {
  const code = readStatus(error)?.code;
  return code === GrpcStatus.UNAUTHENTICATED || code === GrpcStatus.PERMISSION_DENIED;
}

function readStatus(error: unknown): { code: number; details: string; trailers: Record<string, unknown> } | undefined {
  if (typeof propertyOf(error, 'code') !== 'number' || typeof propertyOf(error, 'details') !== 'string')
    return undefined;
  return unlessItThrows(() => {
    const { code, details, metadata } = error as GrpcError;
    return { code, details, trailers: { ...metadata.getMap() } };
  });
}
