import type { Dispatcher } from 'undici';
import { propertyOf } from '../core/failure/causes.js';

/**
 * The callbacks by which `fetch` hears from a dispatcher. Up to undici 7, which is in Node 24, they are `onConnect`,
 * `onHeaders` and so on. undici 8 has only `onRequestStart`, `onResponseStart` and so on.
 */
type Handler = Dispatcher.DispatchHandler;
type ParsedHeaders = Record<string, string | string[] | undefined>;

const PROGRESS = ['onBodySent', 'onHeaders', 'onData', 'onResponseStart', 'onResponseData'] as const;
const ENDS = ['onComplete', 'onError', 'onResponseEnd', 'onResponseError'] as const;

const ignore = (): void => {};

interface Observer {
  /** The request has a connection, and none of it is written yet. */
  readonly onConnect: () => void;
  readonly onProgress?: () => void;
  readonly onEnd?: () => void;
}

interface ObservedRequest {
  hasHeaders: boolean;
  /** The reader of the body has fallen behind, so the silence is not the server's. */
  isPaused(): boolean;
  abort(reason: Error): void;
}

/** Follows a request through the callbacks of either release. */
export function observe(
  handler: Handler,
  { onConnect, onProgress = ignore, onEnd = ignore }: Observer,
): ObservedRequest {
  let isPaused = false;
  const request: ObservedRequest = { hasHeaders: false, isPaused: () => isPaused, abort: ignore };
  const onHeaders = handler.onHeaders?.bind(handler);
  const onData = handler.onData?.bind(handler);

  before(handler, 'onRequestStart', (controller: Dispatcher.DispatchController) => {
    request.abort = (reason) => controller.abort(reason);
    request.isPaused = () => controller.paused;
  });
  before(handler, 'onConnect', (abort: ObservedRequest['abort']) => (request.abort = abort));

  if (onHeaders && onData) {
    const pauseUnless = (wantsMore: boolean): boolean => {
      isPaused = wantsMore === false;
      return wantsMore;
    };
    handler.onData = (chunk) => pauseUnless(onData(chunk));
    handler.onHeaders = (status, headers, resume, statusText) => {
      const onResume = (): void => {
        if (isPaused) onProgress();
        isPaused = false;
        resume();
      };
      return pauseUnless(onHeaders(status, headers, onResume, statusText));
    };
  }

  for (const name of ['onConnect', 'onRequestStart'] as const) before(handler, name, onConnect);
  for (const name of ['onHeaders', 'onResponseStart'] as const)
    before(handler, name, () => (request.hasHeaders = true));
  for (const name of PROGRESS) before(handler, name, onProgress);
  for (const name of ENDS) before(handler, name, onEnd);
  return request;
}

/** Only where the handler has that callback, since a dispatcher tells the releases apart by them. */
function before(handler: Handler, name: keyof Handler, listener: (first: never) => unknown): void {
  const original = handler[name] as ((...args: unknown[]) => unknown) | undefined;
  if (!original && name !== 'onBodySent') return;
  Reflect.set(handler, name, (...args: unknown[]) => {
    listener(args[0] as never);
    return original?.apply(handler, args);
  });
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
