import { Readable } from 'node:stream';
import { Observable, Subject, Subscription, throwError } from 'rxjs';
import { PermanentError } from '../core/failure/permanent.error.js';
import { isLive, startFlowing } from './internals/live-observable.js';

/** A call that waits for ever must not take all the memory. */
const MOST_BUFFERED_MESSAGES = 100_000;

/** An argument that only one attempt can read whole. */
interface Stream {
  readonly isSpent: boolean;
  readonly mayBeHedged: boolean;
  forAttempt(): unknown;
  release?(): void;
}

/** The streams among a call's arguments, such as a gRPC client's messages. */
export class StreamArguments {
  static among(args: unknown[]): StreamArguments | undefined {
    return args.some(isStream) ? new StreamArguments(args) : undefined;
  }

  private readonly streams: (Stream | undefined)[];

  private constructor(private readonly args: unknown[]) {
    this.streams = args.map((arg) => {
      if (isLive(arg)) return new BufferedObservable(arg);
      return isUnread(arg) ? new NodeStream(arg) : undefined;
    });
  }

  get isSpent(): boolean {
    return this.streams.some((stream) => stream?.isSpent);
  }

  get mayBeHedged(): boolean {
    return this.streams.every((stream) => stream?.mayBeHedged ?? true);
  }

  argsForAttempt(): unknown[] {
    if (this.isSpent) throw alreadyRead();
    return this.args.map((arg, index) => this.streams[index]?.forAttempt() ?? arg);
  }

  /** The call is over. */
  release(): void {
    for (const stream of this.streams) stream?.release?.();
  }
}

function isStream(arg: unknown): boolean {
  return typeof arg === 'object' && (isLive(arg) || isUnread(arg));
}

/** One that flows already has another reader, as the gRPC call has that Nest passes beside its messages. */
function isUnread(arg: unknown): arg is Readable {
  return arg instanceof Readable && !arg.readableFlowing && !Readable.isDisturbed(arg);
}

/** It keeps its data until that is read. */
class NodeStream implements Stream {
  private isHandedOut = false;

  constructor(private readonly stream: Readable) {}

  get isSpent(): boolean {
    return this.isHandedOut && this.stream.readableDidRead;
  }

  /** Two attempts would each get a part of it, unless it is an HTTP request with no body. */
  get mayBeHedged(): boolean {
    return Reflect.get(this.stream, 'complete') === true && this.stream.readableLength === 0 && !this.isSpent;
  }

  forAttempt(): Readable {
    this.isHandedOut = true;
    return this.stream;
  }
}

/** Keeps the messages that come while no attempt listens. The attempt that gets the first one gets them all. */
class BufferedObservable implements Stream {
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

  get mayBeHedged(): boolean {
    return !this.isSpent;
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
