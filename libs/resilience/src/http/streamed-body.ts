import { Readable } from 'node:stream';
import { PermanentError } from '../core/index.js';

type Chunks = AsyncIterable<Uint8Array>;

/** The request that took each stream. Two clients may be handed one stream, so this is common to all. */
const takenBy = new WeakMap<object, StreamedBody>();
/** For each guarded call, its latest streamed body that failed on the way. */
const lastFailedIn = new WeakMap<object, StreamedBody>();

/** Permanent, since no further attempt can bring back what was read. */
class BodyAlreadyReadError extends PermanentError {
  readonly code = 'ERR_BODY_ALREADY_READ';

  constructor(client: string, earlierFailure: unknown) {
    super(
      `HTTP client "${client}" did not send the request: its body is a stream that has already been read. ` +
        'Open the stream and its source inside the retried method, or send a string, a Buffer or a Blob.',
      earlierFailure === undefined ? undefined : { cause: earlierFailure },
    );
  }
}

interface Destination {
  readonly client: string;
  readonly url: string;
  /** The guarded call that sends the request, which is the same in all its attempts. */
  readonly call: object | undefined;
}

/** Node's streams, web streams and async generators are all async iterables. */
export function isStream(body: unknown): body is Chunks {
  return typeof (body as Partial<Chunks> | undefined)?.[Symbol.asyncIterator] === 'function';
}

/**
 * A body that can be read only once. `fetch` would send whatever an earlier request had left of it, perhaps nothing,
 * and the server would take that for the whole.
 */
export class StreamedBody {
  private state: 'unread' | 'being read' | 'given back' = 'unread';
  private hadContent = false;
  private failure: unknown;
  /** Set when the stream turns out to be spent only as it is read. `fetch` would bury this in an error of its own. */
  refusal: Error | undefined;

  /** Takes the stream for one request, and throws if it is not whole. */
  constructor(
    private readonly stream: Chunks,
    private readonly destination: Destination,
  ) {
    const earlier = takenBy.get(stream);
    if (earlier || wasReadElsewhere(stream)) throw new BodyAlreadyReadError(destination.client, earlier?.failure);
    takenBy.set(stream, this);
  }

  /** What to give `fetch` as the body. */
  async *chunks(): Chunks {
    if (this.state === 'given back') throw this.failure;
    this.state = 'being read';
    for await (const chunk of this.stream) {
      this.hadContent ||= chunk.length !== 0;
      yield chunk;
    }
    if (!this.hadContent) this.refuseIfSourceIsSpent();
  }

  /** Keeps the failure for whoever tries the stream next. A stream that was never read may be sent again. */
  requestFailed(failure: unknown): void {
    this.failure = failure;
    if (this.state === 'unread') {
      this.state = 'given back';
      takenBy.delete(this.stream);
    }
    const { call } = this.destination;
    if (call && this.hadContent) lastFailedIn.set(call, this);
  }

  /** A new stream around an old source, as in `Readable.from(rows)`, shows only by being empty the second time. */
  private refuseIfSourceIsSpent(): void {
    const { client, url, call } = this.destination;
    const earlier = call && lastFailedIn.get(call);
    if (earlier?.destination.url !== url) return;
    this.refusal = new BodyAlreadyReadError(client, earlier.failure);
    throw this.refusal;
  }
}

function wasReadElsewhere(stream: Chunks): boolean {
  return Readable.isDisturbed(stream as Readable) || (stream as Partial<ReadableStream>).locked === true;
}
