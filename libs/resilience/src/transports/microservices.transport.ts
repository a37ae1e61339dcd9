import type { ExecutionContext } from '@nestjs/common';
import { propertyOf } from '../core/failure/causes.js';
import { GrpcStatus, MAY_HAVE_HAPPENED_TRAILER, RETRY_AFTER_TRAILER } from '../core/failure/clients/grpc.js';
import type { PolicyReply } from '../core/failure/clients/remote-policies.js';
import { assertHandlerKind } from '../nest/internals/message-handlers.js';
import type { Transport } from './reply.interceptor.js';

const GRPC_STATUS: Record<PolicyReply['code'], number> = {
  CIRCUIT_OPEN: GrpcStatus.UNAVAILABLE,
  SHUTTING_DOWN: GrpcStatus.UNAVAILABLE,
  CONCURRENCY_LIMIT_EXCEEDED: GrpcStatus.RESOURCE_EXHAUSTED,
  RATE_LIMIT_EXCEEDED: GrpcStatus.RESOURCE_EXHAUSTED,
  TIME_LIMIT_EXCEEDED: GrpcStatus.DEADLINE_EXCEEDED,
};

interface GrpcMetadata {
  readonly constructor: new () => GrpcMetadata;
  set(key: string, value: string): void;
}

/** gRPC, TCP and the brokers. */
export async function loadMicroservicesTransport(): Promise<Transport> {
  const { EventPattern, GrpcStreamCall, MessagePattern, RpcException } = await import('@nestjs/microservices');
  assertHandlerKind(MessagePattern('probe'), 'request');
  assertHandlerKind(EventPattern('probe') as MethodDecorator, 'unanswered');
  assertHandlerKind(GrpcStreamCall('Probe', 'probe'), 'unanswered');

  return {
    isSoleRecipient,
    whileClosing,
    exceptionFor(reply, context) {
      const metadata = grpcMetadataOf(context);
      return new RpcException(metadata ? grpcStatusFor(reply, metadata) : { status: 'error', ...reply });
    },
  };
}

function isSoleRecipient(context: ExecutionContext): boolean {
  return isTcp(context) || grpcMetadataOf(context) !== undefined;
}

function whileClosing(context: ExecutionContext): ReturnType<Transport['whileClosing']> {
  if (isSoleRecipient(context)) return 'refuse';
  // Redis gives a request to every replica, and the first reply wins. A refusal would beat the others' answers.
  return isRedis(context) ? 'ignore' : 'handle';
}

/** By its class's name, since a custom transport's context may well have a `getChannel` too. */
function isRedis(context: ExecutionContext): boolean {
  return propertyOf(propertyOf(context.getArgByIndex(1), 'constructor'), 'name') === 'RedisContext';
}

function isTcp(context: ExecutionContext): boolean {
  return hasMethod(context.getArgByIndex(1), 'getSocketRef');
}

function grpcMetadataOf(context: ExecutionContext): GrpcMetadata | undefined {
  const metadata: unknown = context.getArgByIndex(1);
  return hasMethod(metadata, 'toHttp2Headers') ? (metadata as GrpcMetadata) : undefined;
}

function grpcStatusFor(reply: PolicyReply, requestMetadata: GrpcMetadata): object {
  // The request's metadata gives us its class, from the app's own copy of grpc-js.
  const trailers = new requestMetadata.constructor();
  trailers.set(MAY_HAVE_HAPPENED_TRAILER, String(reply.mayHaveHappened));
  if (reply.retryAfterMs !== undefined) trailers.set(RETRY_AFTER_TRAILER, String(reply.retryAfterMs));
  return { code: GRPC_STATUS[reply.code], message: reply.message, metadata: trailers };
}

function hasMethod(value: unknown, name: string): boolean {
  return typeof propertyOf(value, name) === 'function';
}
