import type { Dispatcher } from 'undici';
import { propertyOf } from '../../core/failure/causes.js';

/**
 * The callbacks by which `fetch` hears from a dispatcher. Up to undici 7, which is in Node 24, they are `onConnect`,
 * `onHeaders` and so on. undici 8 has only `onRequestStart`, `onResponseStart` and so on.
 */
type Handler = Dispatcher.DispatchHandler;
type ParsedHeaders = Record<string, string | string[] | undefined>;

/** Calls `listener` once the request has a connection, before any of it is written. */
export function whenConnected(handler: Handler, listener: () => void): void {
  const callback = handler.onRequestStart ? 'onRequestStart' : 'onConnect';
  const original = handler[callback]?.bind(handler) as ((...args: unknown[]) => void) | undefined;
  handler[callback] = (...args: unknown[]) => {
    listener();
    original?.(...args);
  };
}

/** Under jest, fetch drops a cause that is of a subclass of Error, and with it the code that `classify` reads. */
export function keepErrorCodes(handler: Handler): void {
  const onError = handler.onError?.bind(handler);
  if (!onError) return;
  handler.onError = (error) => {
    const isFromUndici = String(propertyOf(error, 'code')).startsWith('UND_ERR');
    onError(isFromUndici ? Object.assign(new Error(error.message), error) : error);
  };
}

/** Gives an older handler undici 8's callbacks beside its own, so that a dispatcher of any release can drive it. */
export function addUndici8Callbacks(handler: Handler): void {
  if (handler.onRequestStart) return;
  handler.onRequestStart = (controller) => {
    handler.onConnect?.((reason) => controller.abort(reason as Error));
  };
  handler.onResponseStart = (controller, status, headers, statusText = '') => {
    const wantsMore = handler.onHeaders?.(status, rawHeaders(headers), () => controller.resume(), statusText);
    if (wantsMore === false) controller.pause();
  };
  handler.onResponseData = (controller, chunk) => {
    const wantsMore = handler.onData?.(chunk);
    if (wantsMore === false) controller.pause();
  };
  handler.onResponseEnd = () => handler.onComplete?.(null);
  handler.onResponseError = (_controller, error) => handler.onError?.(error);
}

/** Names and values in turn, as they came over the wire. */
function rawHeaders(headers: ParsedHeaders): Buffer[] {
  const raw: Buffer[] = [];
  for (const [name, values = []] of Object.entries(headers)) {
    for (const value of [values].flat()) raw.push(Buffer.from(name, 'latin1'), Buffer.from(value, 'latin1'));
  }
  return raw;
}
