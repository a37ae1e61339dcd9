// Neither RxJS nor Nest has a documented way to tell that an Observable's values pass whether or not anyone listens.
import { Observable, Subject } from 'rxjs';

interface Linked {
  /** What an operator, or `asObservable`, was applied to. */
  readonly source?: Linked;
  /** On the messages of a gRPC client stream, which Nest holds back until this is called. */
  drainBuffer?(): void;
}

/** Whether it comes from a plain `Subject`, as a gRPC client stream does. A `Subject` itself may be meant for writing. */
export function isLive(value: unknown): value is Observable<unknown> {
  if (!(value instanceof Observable)) return false;
  const root = chainOf(value).at(-1);
  return root !== value && root?.constructor === Subject;
}

/** Nest does this only once the handler has returned, which a handler that waits for the messages never does. */
export function startFlowing(live: Observable<unknown>): void {
  for (const link of chainOf(live)) link.drainBuffer?.();
}

/** Throws unless the installed RxJS is built as this file assumes. */
export function checkRxjs(): void {
  if (isLive(new Subject().asObservable())) return;
  throw new Error(
    'This release of RxJS has changed inside, so that a guarded gRPC stream could lose messages. Use rxjs 7.',
  );
}

function chainOf(observable: Linked): Linked[] {
  const chain: Linked[] = [];
  for (let link: Linked | undefined = observable; link; link = link.source) chain.push(link);
  return chain;
}
