import { propertyOf } from '../causes.js';
import type { Failure } from '../failure.js';
import { maybeDone, noEffect } from './failures.js';

/** While it reconnects to its broker, the client throws this text itself, and sends nothing. */
const RECONNECTING = 'Error: Connection lost. Trying to reconnect...';

/** Nest's `ClientProxy`, on TCP or on a broker. */
export function recognizeClientProxyError(error: unknown): Failure | undefined {
  if (error === RECONNECTING) return noEffect('connect');

  const message = propertyOf(error, 'message');
  if (message === 'Connection closed') return maybeDone('connection-lost');

  const handlerThrew = message === 'Internal server error' && propertyOf(error, 'status') === 'error';
  return handlerThrew ? maybeDone('server') : undefined;
}
