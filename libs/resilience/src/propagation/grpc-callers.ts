import type { Metadata, ServerUnaryCall } from '@grpc/grpc-js';
import { type CallHandler, type ExecutionContext, Logger, type NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig } from '@nestjs/core';
import { RpcException } from '@nestjs/microservices';
import type { Observable } from 'rxjs';
import { Caller, type Departure, type Incoming } from '../core/engine/caller.js';
import { propertyOf } from '../core/failure/causes.js';
import { GrpcStatus, RETRY_AFTER_TRAILER } from '../core/failure/clients/grpc.js';
import { systemClock } from '../core/time/clock.js';
import { mayBeFiltered } from '../nest/internals/http-enhancers.js';
import { handlerName } from '../transports/policy-reply.js';
import { handleFor, LONGEST_TIMEOUT_MS, mustNotBeRetried } from './handle-for-caller.js';

type GrpcCall = ServerUnaryCall<unknown, unknown>;

interface App extends Pick<Incoming, 'count'> {
  readonly config: ApplicationConfig;
}

/** Follows the deadline and the cancellation of each gRPC call, and tells its sender whether to retry. */
export class GrpcCallers implements NestInterceptor {
  /** Undefined in an instance that Nest made, for another app of this process that has the same handler. */
  // oxlint-disable-next-line typescript/no-useless-default-assignment -- Nest warns of a parameter with no default.
  constructor(private readonly app: App | undefined = undefined) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    const { app } = this;
    const call = context.getArgByIndex<GrpcCall>(2);
    if (!app || typeof propertyOf(call, 'getDeadline') !== 'function') return next.handle();

    const timeout = Number(call.getDeadline()) - Date.now();
    const caller = new Caller({
      deadline: timeout <= LONGEST_TIMEOUT_MS ? systemClock.now() + timeout : Infinity,
      isRead: false,
      guardsHandler: (name) => name === handlerName(context),
      errorFor,
      count: app.count,
    });
    if (call.cancelled) caller.hangUp();
    else call.on('cancelled', () => caller.hangUp());

    return handleFor(caller, next, (error) => {
      // A filter must get the error that it was written for.
      const isOursToSend = error instanceof RpcException || !mayBeFiltered(app.config, context, error);
      return isOursToSend && mustNotBeRetried(caller, error) ? withNegativePushback(error, call) : error;
    });
  }
}

function errorFor(departure: Departure): Error {
  if (departure === 'deadline') return new RpcException({ code: GrpcStatus.DEADLINE_EXCEEDED, message: 'Timeout' });
  return new RpcException({ code: GrpcStatus.CANCELLED, message: 'Cancelled' });
}

function withNegativePushback(error: unknown, call: GrpcCall): Error {
  const status = statusFor(error);
  // The request's metadata gives us its class, from the app's own copy of grpc-js.
  const trailers = status.metadata?.clone?.() ?? new (call.metadata.constructor as typeof Metadata)();
  trailers.set(RETRY_AFTER_TRAILER, '-1');

  // A copy, since the app may throw one exception many times. It keeps its class, for the app's filters.
  const exception = new RpcException({ ...status, metadata: trailers });
  return error instanceof RpcException ? Object.setPrototypeOf(exception, Object.getPrototypeOf(error)) : exception;
}

/** What Nest would send for this error. Only an `RpcException` can carry trailers. */
function statusFor(error: unknown): { message?: unknown; metadata?: Partial<Metadata> } {
  const status = error instanceof RpcException ? error.getError() : undefined;
  if (typeof status === 'string') return { message: status };
  if (status && !(status instanceof Error)) return status;
  new Logger('RpcExceptionsHandler').error(status ?? error);
  return { message: 'Internal server error' };
}
