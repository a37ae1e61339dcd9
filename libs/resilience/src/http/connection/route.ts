import type { Dispatcher } from 'undici';

/** The way that one request takes out of the process. */
export interface Route {
  readonly dispatcher: Dispatcher;
  /** Set where the dispatcher does not keep the client's `connect-timeout` by itself. */
  readonly connectTimeout?: number;
  /** It came from `forRoot({ dispatchers })`, so it may be of another release of undici than `fetch` is. */
  readonly isForeign?: boolean;
}
