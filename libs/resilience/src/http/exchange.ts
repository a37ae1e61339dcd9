import type { Dispatcher } from 'undici';
import { addUndici8Callbacks, keepErrorCodes, observe } from './fetch-handler.js';
import type { Route } from './connections.js';
import { isMock } from './internals/global-dispatcher.js';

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
  private requests = 0;
  private readonly connectTimedOut: AbortController | undefined;
  private connectTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly route: Route,
    private readonly readTimeout: ReadTimeout,
    /** Kept here because `AbortSignal.any` holds them weakly, and a timeout that was collected never fires. */
    private readonly callerSignals: AbortSignal[],
  ) {
    if (route.connectTimeout !== undefined) this.connectTimedOut = new AbortController();
    const signals = this.connectTimedOut ? [...callerSignals, this.connectTimedOut.signal] : callerSignals;
    this.signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
  }

  /** `fetch` reads this, and then hands a mock the body as it was given, for it to match on. */
  get isMockActive(): boolean {
    return isMock(this.route.dispatcher);
  }

  get wasRedirected(): boolean {
    return this.requests > 1;
  }

  get wasAbortedByCaller(): boolean {
    return this.callerSignals.some((signal) => signal.aborted);
  }

  /** `fetch` calls this for the request, and again for each redirect. */
  dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandler): boolean {
    this.requests++;
    keepErrorCodes(handler);
    this.startConnectTimer(handler);
    const { timeout, yieldsTo } = this.readTimeout;
    // undici's timeouts are fixed once the request is dispatched, so one that yields is kept here.
    if (yieldsTo) startWatchdog(handler, timeout, () => yieldsTo.isAwaited);
    if (this.route.isForeign) addUndici8Callbacks(handler);

    const undicisTimeout = yieldsTo ? 0 : timeout;
    const timeouts = { headersTimeout: undicisTimeout, bodyTimeout: undicisTimeout };
    return this.route.dispatcher.dispatch({ ...options, ...timeouts }, handler);
  }

  stopConnectTimer(): void {
    clearTimeout(this.connectTimer);
  }

  private startConnectTimer(handler: Dispatcher.DispatchHandler): void {
    const { connectTimeout } = this.route;
    if (connectTimeout === undefined) return;
    this.connectTimer = setTimeout(() => {
      this.connectTimedOut?.abort(connectTimeoutError(connectTimeout));
    }, connectTimeout);
    observe(handler, { onConnect: () => this.stopConnectTimer() });
  }
}

/** Aborts the request once the server has been silent for `timeoutMs`, except while the watchdog is suspended. */
function startWatchdog(handler: Dispatcher.DispatchHandler, timeoutMs: number, isSuspended: () => boolean): void {
  let timer: NodeJS.Timeout | undefined;
  const request = observe(handler, {
    onConnect: () => (timer ??= setTimeout(check, timeoutMs).unref()),
    onProgress: () => timer?.refresh(),
    onEnd: () => clearTimeout(timer),
  });

  function check(): void {
    if (isSuspended() || request.isPaused()) timer!.refresh();
    else request.abort(timeoutError(request.hasHeaders ? 'Body' : 'Headers', timeoutMs));
  }
}

/** In the form that `fetch` gives undici's own, so that callers and `classify` see one kind of error. */
function connectTimeoutError(timeoutMs: number): TypeError {
  return new TypeError('fetch failed', { cause: timeoutError('Connect', timeoutMs) });
}

function timeoutError(phase: 'Connect' | 'Headers' | 'Body', timeoutMs: number): Error {
  const error = new Error(`${phase} Timeout Error (timeout: ${timeoutMs}ms)`);
  return Object.assign(error, { name: `${phase}TimeoutError`, code: `UND_ERR_${phase.toUpperCase()}_TIMEOUT` });
}
