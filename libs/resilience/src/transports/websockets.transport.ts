import type { EventEmitter } from 'node:events';
import { assertHandlerKind } from '../nest/internals/message-handlers.js';
import type { Transport } from './reply.interceptor.js';

/** A socket of the `ws` package has a `readyState`, and one of socket.io has none. */
interface Socket extends EventEmitter {
  readonly readyState?: number;
  send(text: string): void;
}

const replies = new WeakSet<object>();

/** Gateways, on socket.io or on `ws`. */
export async function loadWebSocketsTransport(): Promise<Transport> {
  const { SubscribeMessage, WsException } = await import('@nestjs/websockets');
  assertHandlerKind(SubscribeMessage('probe'), 'socket');

  return {
    isSoleRecipient: () => true,
    whileClosing: () => 'refuse',
    exceptionFor(reply, context) {
      const payload = { status: 'error', ...reply };
      replies.add(payload);
      forwardRepliesOn(context.switchToWs().getClient<Socket>());
      return new WsException(payload);
    },
  };
}

/** Before Nest 12, an exception is emitted on a `ws` socket as a local event, which the client never hears of. */
function forwardRepliesOn(socket: Socket): void {
  const isPlainSocket = typeof socket.readyState === 'number';
  // A listener is either ours from an earlier reply, or the app's own way to forward them.
  if (!isPlainSocket || socket.listenerCount?.('exception') !== 0) return;

  socket.on('exception', (payload: object) => {
    if (replies.has(payload)) socket.send(JSON.stringify({ event: 'exception', data: payload }));
  });
}
