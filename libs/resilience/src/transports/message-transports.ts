// How each kind of message handler answers with a policy's error.
import type { EventEmitter } from 'node:events';
import type { Metadata } from '@grpc/grpc-js';
import type { ExecutionContext } from '@nestjs/common';
import { propertyOf } from '../core/failure/causes.js';
import { GrpcStatus, MAY_HAVE_HAPPENED_TRAILER, RETRY_AFTER_TRAILER } from '../core/failure/clients/grpc.js';
import type { PolicyReply } from '../core/failure/clients/remote-policies.js';
import { assertHandlerKind } from '../nest/internals/message-handlers.js';

/** Makes the exception that Nest's own filter for a transport sends on as `reply`. */
export type ExceptionFor = (reply: PolicyReply, context: ExecutionContext) => Error;

const GRPC_STATUS: Record<PolicyReply['code'], number> = {
  CIRCUIT_OPEN: GrpcStatus.UNAVAILABLE,
  SHUTTING_DOWN: GrpcStatus.UNAVAILABLE,
  CONCURRENCY_LIMIT_EXCEEDED: GrpcStatus.RESOURCE_EXHAUSTED,
  RATE_LIMIT_EXCEEDED: GrpcStatus.RESOURCE_EXHAUSTED,
  TIME_LIMIT_EXCEEDED: GrpcStatus.DEADLINE_EXCEEDED,
};

/** Whether this process alone got the message, on a socket, TCP or gRPC. A broker may give it to other replicas too. */
export function isSoleRecipient(context: ExecutionContext): boolean {
  return context.getType() === 'ws' || hasMethod(context.getArgByIndex(1), 'getSocketRef') || isGrpc(context);
}

/** By its class's name, since a custom transport's context may well have a `getChannel` too. */
export function isRedis(context: ExecutionContext): boolean {
  return propertyOf(context.getArgByIndex(1), 'constructor', 'name') === 'RedisContext';
}

function isGrpc(context: ExecutionContext): boolean {
  return hasMethod(context.getArgByIndex(1), 'toHttp2Headers');
}

function hasMethod(value: unknown, name: string): boolean {
  return typeof propertyOf(value, name) === 'function';
}

/** gRPC, TCP and the brokers. */
export async function loadMicroservices(): Promise<ExceptionFor> {
  const { EventPattern, GrpcStreamCall, MessagePattern, RpcException } = await import('@nestjs/microservices');
  assertHandlerKind(MessagePattern('probe'), 'request');
  assertHandlerKind(EventPattern('probe') as MethodDecorator, 'unanswered');
  assertHandlerKind(GrpcStreamCall('Probe', 'probe'), 'unanswered');

  return (reply, context) => {
    if (!isGrpc(context)) return new RpcException({ status: 'error', ...reply });
    // The request's metadata gives us its class, from the app's own copy of grpc-js.
    const trailers: Metadata = new (context.getArgByIndex(1).constructor)();
    trailers.set(MAY_HAVE_HAPPENED_TRAILER, String(reply.mayHaveHappened));
    if (reply.retryAfterMs !== undefined) trailers.set(RETRY_AFTER_TRAILER, String(reply.retryAfterMs));
    return new RpcException({ code: GRPC_STATUS[reply.code], message: reply.message, metadata: trailers });
  };
}

const socketReplies = new WeakSet<object>();

/** Gateways, on socket.io or on `ws`. */
export async function loadWebSockets(): Promise<ExceptionFor> {
  const { SubscribeMessage, WsException } = await import('@nestjs/websockets');
  assertHandlerKind(SubscribeMessage('probe'), 'socket');

  return (reply, context) => {
    const payload = { status: 'error', ...reply };
    socketReplies.add(payload);
    forwardRepliesOn(context.switchToWs().getClient());
    return new WsException(payload);
  };
}

/** Before Nest 12, an exception is emitted on a `ws` socket as a local event, which the client never hears of. */
function forwardRepliesOn(socket: EventEmitter & { readyState?: number; send(text: string): void }): void {
  const isSocketIo = typeof socket.readyState !== 'number';
  // A listener is either ours from an earlier reply, or the app's own way to forward them.
  if (isSocketIo || socket.listenerCount?.('exception') !== 0) return;

  socket.on('exception', (payload: object) => {
    if (socketReplies.has(payload)) socket.send(JSON.stringify({ event: 'exception', data: payload }));
  });
}
