import { Readable } from 'node:stream';
import { Observable, Subject, Subscription, throwError } from 'rxjs';
import { PermanentError } from '../core/failure/permanent.error.js';
import { isLive, startFlowing } from './internals/live-observable.js';

/** A call that waits for ever must not take all the memory. */
const MOST_BUFFERED_MESSAGES = 100_000;

/** The arguments of a call that only one attempt can read whole, such as a gRPC client's messages. */
export class StreamArguments {
  static among(args: unknown[]): StreamArguments | undefined {
    const hasStream = args.some((arg) => typeof arg === 'object' && (isLive(arg) || isUnread(arg)));
    return hasStream ? new StreamArguments(args) : undefined;
  }

  /** By argument. A Node stream needs none, since it keeps its data until that is read. */
  private readonly buffers: (BufferedObservable | undefined)[];
  private readonly nodeStreams: Readable[];
  private isHandedOut = false;

  private constructor(private readonly args: unknown[]) {
    this.buffers = args.map((arg) => (isLive(arg) ? new BufferedObservable(arg) : undefined));
    this.nodeStreams = args.filter(isUnread);
  }

  get isSpent(): boolean {
    if (this.buffers.some((buffer) => buffer?.isSpent)) return true;
    return this.isHandedOut && this.nodeStreams.some((stream) => stream.readableDidRead);
  }

  /** Two attempts would each get a part of a Node stream, unless it is an HTTP request with no body. */
  get mayBeHedged(): boolean {
    const isEmpty = (stream: Readable): boolean => Reflect.get(stream, 'complete') === true && !stream.readableLength;
    return !this.isSpent && this.nodeStreams.every(isEmpty);
  }

  argsForAttempt(): unknown[] {
    if (this.isSpent) throw alreadyRead();
    this.isHandedOut = true;
    return this.args.map((arg, index) => this.buffers[index]?.forAttempt() ?? arg);
  }

  /** The call is over. */
  release(): void {
    for (const buffer of this.buffers) buffer?.release();
  }
}

/** One that flows already has another reader, as the gRPC call has that Nest passes beside its messages. */
function isUnread(arg: unknown): arg is Readable {
  return arg instanceof Readable && !arg.readableFlowing && !Readable.isDisturbed(arg);
}

/** Keeps the messages that come while no attempt listens. The attempt that gets the first one gets them all. */
class BufferedObservable {
  private readonly listeners = new Set<Subject<unknown>>();
  private readonly subscription = new Subscription();
  private reader: Subject<unknown> | undefined = undefined;
  private buffer: unknown[] = [];
  private end: ((listener: Subject<unknown>) => void) | undefined = undefined;
  private isReleased = false;

  constructor(private readonly source: Observable<unknown>) {
    const subscription = source.subscribe({
      next: (message) => this.receive(message),
      error: (error: unknown) => this.finish((listener) => listener.error(error)),
      complete: () => this.finish((listener) => listener.complete()),
    });
    this.subscription.add(subscription);
    startFlowing(source);
  }

  get isSpent(): boolean {
    return this.reader !== undefined;
  }

  forAttempt(): Observable<unknown> {
    const own = new Subject<unknown>();
    const messages = new Observable((subscriber) => {
      if (this.isSpent && this.reader !== own) return throwError(alreadyRead).subscribe(subscriber);
      // A method may keep the stream, and listen after its call.
      if (this.subscription.closed && !this.end) return this.source.subscribe(subscriber);

      own.subscribe(subscriber);
      this.listeners.add(own);
      // Not at once, so that a second subscriber in the same attempt misses nothing.
      queueMicrotask(() => this.flush());
      return () => this.stopIfUnheard();
    });
    // So that a guarded method which this one hands it to knows it for live.
    return Object.assign(messages, { source: own });
  }

  release(): void {
    this.isReleased = true;
    this.stopIfUnheard();
  }

  private receive(message: unknown): void {
    this.buffer.push(message);
    this.flush();
    if (this.buffer.length <= MOST_BUFFERED_MESSAGES) return;

    const error = new PermanentError(`Over ${MOST_BUFFERED_MESSAGES} messages came while the call did not read them.`);
    this.subscription.unsubscribe();
    this.buffer = [];
    this.finish((listener) => listener.error(error));
  }

  private finish(end: (listener: Subject<unknown>) => void): void {
    this.end = end;
    this.flush();
  }

  private flush(): void {
    const listening = [...this.listeners].filter(({ observed }) => observed);
    if (this.buffer.length > 0) this.reader ??= listening.at(-1);

    for (const listener of listening) {
      if (this.isSpent && listener !== this.reader) listener.error(alreadyRead());
      else for (const message of this.buffer.splice(0)) listener.next(message);
      this.end?.(listener);
    }
  }

  private stopIfUnheard(): void {
    if (this.isReleased && ![...this.listeners].some(({ observed }) => observed)) this.subscription.unsubscribe();
  }
}

function alreadyRead(): Error {
  return new PermanentError('Another attempt has read from the stream that this call was given.');
}
