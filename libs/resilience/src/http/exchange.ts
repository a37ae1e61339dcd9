// `fetch` hears from a dispatcher by the callbacks of a handler. Up to undici 7, which is in Node 24, they are
// `onConnect`, `onHeaders` and so on. undici 8 has only `onRequestStart`, `onResponseStart` and so on.
import type { Dispatcher } from 'undici';
import { propertyOf } from '../core/failure/causes.js';
import type { Route } from './connections.js';
import { isMock } from './internals/global-dispatcher.js';

type Handler = Dispatcher.DispatchHandler;

/** How long the server may be silent. */
interface ReadTimeout {
  readonly timeout: number;
  /** While this attempt runs, its time limit holds instead. */
  readonly yieldsTo: { readonly isAwaited: boolean } | undefined;
}

/** The dispatcher of one call of `fetch`. It passes each request on to the route, with the client's timeouts. */
export class Exchange {
  /** Aborts with any of the caller's signals, and at the connect timeout. */
  readonly signal: AbortSignal | undefined;
  /** More than one after a redirect. */
  requests = 0;
  connectTimer: NodeJS.Timeout | undefined;
  private readonly connectTimedOut = new AbortController();

  constructor(
    private readonly route: Route,
    private readonly readTimeout: ReadTimeout,
    /** Kept here because `AbortSignal.any` holds them weakly, and a timeout that was collected never fires. */
    readonly callerSignals: AbortSignal[],
  ) {
    const signals =
      route.connectTimeout === undefined ? callerSignals : [...callerSignals, this.connectTimedOut.signal];
    this.signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
  }

  /** `fetch` reads this, and then hands a mock the body as it was given, for it to match on. */
  get isMockActive(): boolean {
    return isMock(this.route.dispatcher);
  }

  dispatch(options: Dispatcher.DispatchOptions, handler: Handler): boolean {
    const { dispatcher, connectTimeout, isForeign } = this.route;
    const { timeout, yieldsTo } = this.readTimeout;
    this.requests++;
    keepErrorCodes(handler);
    if (connectTimeout !== undefined) this.startConnectTimer(handler, connectTimeout);
    // undici's timeouts are fixed once the request is dispatched, so one that yields is kept here.
    if (yieldsTo) startWatchdog(handler, timeout, () => yieldsTo.isAwaited);
    if (isForeign) addUndici8Callbacks(handler);

    const undicisTimeout = yieldsTo ? 0 : timeout;
    return dispatcher.dispatch({ ...options, headersTimeout: undicisTimeout, bodyTimeout: undicisTimeout }, handler);
  }

  private startConnectTimer(handler: Handler, timeoutMs: number): void {
    this.connectTimer = setTimeout(() => {
      // In the form that `fetch` gives undici's own, so that callers and `classify` see one kind of error.
      this.connectTimedOut.abort(new TypeError('fetch failed', { cause: timeoutError('Connect', timeoutMs) }));
    }, timeoutMs);
    before(handler, ['onConnect', 'onRequestStart'], () => clearTimeout(this.connectTimer));
  }
}

/** Aborts the request once the server has been silent for `timeoutMs`, except while the watchdog is suspended. */
function startWatchdog(handler: Handler, timeoutMs: number, isSuspended: () => boolean): void {
  // While it is paused, the reader of the body has fallen behind, so the silence is not the server's.
  let request = { paused: false, abort(_reason: Error): void {} };
  let phase: 'Headers' | 'Body' = 'Headers';
  let timer: NodeJS.Timeout | undefined;

  function start(controller: typeof request): void {
    request = controller;
    timer ??= setTimeout(check, timeoutMs).unref();
  }
  function check(): void {
    if (isSuspended() || request.paused) timer!.refresh();
    else request.abort(timeoutError(phase, timeoutMs));
  }

  const onHeaders = handler.onHeaders?.bind(handler);
  const onData = handler.onData?.bind(handler);
  if (onHeaders && onData) {
    // The older callbacks have no controller, and pause the request by returning false.
    const pauseUnless = (wantsMore: boolean): boolean => {
      request.paused = wantsMore === false;
      return wantsMore;
    };
    handler.onData = (chunk) => pauseUnless(onData(chunk));
    handler.onHeaders = (status, headers, resume, statusText) => {
      const onResume = (): void => {
        if (request.paused) timer?.refresh();
        request.paused = false;
        resume();
      };
      return pauseUnless(onHeaders(status, headers, onResume, statusText));
    };
  }

  before(handler, ['onRequestStart'], start);
  before(handler, ['onConnect'], (abort: (reason: Error) => void) => start({ abort, paused: false }));
  before(handler, ['onHeaders', 'onResponseStart'], () => (phase = 'Body'));
  before(handler, ['onBodySent', 'onHeaders', 'onData', 'onResponseStart', 'onResponseData'], () => timer?.refresh());
  before(handler, ['onComplete', 'onError', 'onResponseEnd', 'onResponseError'], () => clearTimeout(timer));
}

function timeoutError(phase: 'Connect' | 'Headers' | 'Body', timeoutMs: number): Error {
  const error = new Error(`${phase} Timeout Error (timeout: ${timeoutMs}ms)`);
  return Object.assign(error, { name: `${phase}TimeoutError`, code: `UND_ERR_${phase.toUpperCase()}_TIMEOUT` });
}

/** Only where the handler has that callback, since a dispatcher tells the releases apart by them. */
function before(handler: Handler, names: (keyof Handler)[], listener: (first: never) => unknown): void {
  for (const name of names) {
    const original = handler[name] as ((...args: unknown[]) => unknown) | undefined;
    if (!original && name !== 'onBodySent') continue;
    Reflect.set(handler, name, (...args: unknown[]) => {
      listener(args[0] as never);
      return original?.apply(handler, args);
    });
  }
}

/** Under jest, fetch drops a cause that is of a subclass of Error, and with it the code that `classify` reads. */
function keepErrorCodes(handler: Handler): void {
  const onError = handler.onError?.bind(handler);
  if (!onError) return;
  handler.onError = (error) => {
    const isFromUndici = String(propertyOf(error, 'code')).startsWith('UND_ERR');
    onError(isFromUndici ? Object.assign(new Error(error.message), error) : error);
  };
}

/** Gives an older handler undici 8's callbacks beside its own, so that a dispatcher of any release can drive it. */
function addUndici8Callbacks(handler: Handler): void {
  if (handler.onRequestStart) return;
  handler.onRequestStart = (controller) => handler.onConnect?.((reason) => controller.abort(reason as Error));
  handler.onResponseStart = (controller, status, headers, statusText = '') => {
    const wantsMore = handler.onHeaders?.(status, rawHeaders(headers), () => controller.resume(), statusText);
    if (wantsMore === false) controller.pause();
  };
  handler.onResponseData = (controller, chunk) => {
    if (handler.onData?.(chunk) === false) controller.pause();
  };
  handler.onResponseEnd = () => handler.onComplete?.(null);
  handler.onResponseError = (_controller, error) => handler.onError?.(error);
}

/** Names and values in turn, as they came over the wire. */
function rawHeaders(headers: Record<string, string | string[] | undefined>): Buffer[] {
  const texts = Object.entries(headers).flatMap(([name, values = []]) => [values].flat().flatMap((one) => [name, one]));
  return texts.map((text) => Buffer.from(text, 'latin1'));
}
