import type { Dispatcher } from 'undici';
import { addUndici8Callbacks, keepErrorCodes, whenConnected } from './fetch-handler.js';
import { isMock } from './global-dispatcher.js';
import type { Route } from './route.js';

/** The dispatcher of one call of `fetch`. It passes each request on to the route, with the client's timeouts. */
export class Exchange {
  /** Aborts with any of the caller's signals, and at the connect timeout. */
  readonly signal: AbortSignal | undefined;
  private requests = 0;
  private readonly connectTimedOut: AbortController | undefined;
  private connectTimer: NodeJS.Timeout | undefined;

  constructor(
    private readonly route: Route,
    private readonly readTimeout: number,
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
    if (this.route.isForeign) addUndici8Callbacks(handler);

    const timeouts = { headersTimeout: this.readTimeout, bodyTimeout: this.readTimeout };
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
    whenConnected(handler, () => this.stopConnectTimer());
  }
}

/** In the form that `fetch` gives undici's own, so that callers and `classify` see one kind of error. */
function connectTimeoutError(timeoutMs: number): TypeError {
  const cause = new Error(`Connect Timeout Error (timeout: ${timeoutMs}ms)`);
  Object.assign(cause, { name: 'ConnectTimeoutError', code: 'UND_ERR_CONNECT_TIMEOUT' });
  return new TypeError('fetch failed', { cause });
}
