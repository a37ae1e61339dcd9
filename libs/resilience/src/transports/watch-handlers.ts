// An interceptor cannot do this job. It loses sight of a handler whose caller has gone, and it would make an event
// handler run only if its transport subscribes to the result.
import { defer, finalize, isObservable } from 'rxjs';
import type { MessageHandler } from '../nest/internals/message-handlers.js';
import { standInFor } from '../nest/stand-in.js';
import type { RunningHandlers } from '../lifecycle/shutdown.js';

type Watchers = Set<RunningHandlers>;

/** A method is wrapped once, however many apps of this process use its class. */
const watchersByWrapper = new WeakMap<object, Watchers>();

/** Has `running` told of each run of the handlers. Returns the function that ends this. */
export function watchHandlers(handlers: MessageHandler[], running: RunningHandlers): () => void {
  const all = handlers.map((handler) => watchersByWrapper.get(handler.prototype[handler.key]!) ?? wrap(handler));
  for (const watchers of all) watchers.add(running);
  return () => all.forEach((watchers) => watchers.delete(running));
}

function wrap({ prototype, key }: MessageHandler): Watchers {
  const method = prototype[key] as Function;
  const watchers: Watchers = new Set();
  const wrapper = standInFor(method, function (this: unknown, ...args: unknown[]): unknown {
    return watchResult(method.apply(this, args), watchers);
  });
  Object.defineProperty(prototype, key, { value: wrapper, writable: true, configurable: true });
  watchersByWrapper.set(wrapper, watchers);
  return watchers;
}

function watchResult(result: unknown, watchers: Watchers): unknown {
  if (isThenable(result)) {
    const end = begin(watchers);
    const watched = Promise.resolve(result).then((value) => watchResult(value, watchers));
    return watched.finally(end);
  }
  if (isObservable(result)) return defer(() => result.pipe(finalize(begin(watchers))));
  // The handler has ended already, and still counts as traffic.
  begin(watchers)();
  return result;
}

function begin(watchers: Watchers): () => void {
  const ends = Array.from(watchers, (running) => running.begin());
  return () => ends.forEach((end) => end());
}

/** A promise, or the like of one: the queries of Prisma, Knex and Mongoose are not promises. */
export function isThenable(value: unknown): value is PromiseLike<unknown> {
  return typeof (value as Partial<PromiseLike<unknown>> | null | undefined)?.then === 'function';
}
