/** Times are in milliseconds from the moment of asking. */
interface Request {
  /** Names the quota: the policy, and its key if it has one. */
  readonly quota: readonly string[];
  readonly wanted: number;
  /** No token is granted that falls due later than this. */
  readonly latestMs: number;
}

/** For a limit with a burst. The store keeps when its last token fell due, which holds under any later rate. */
export interface BucketRequest extends Request {
  readonly kind: 'bucket';
  /** The time in which the whole fleet earns one token. */
  readonly intervalMs: number;
  /** The time in which it earns a full bucket. */
  readonly refillMs: number;
  /** No token is dated earlier than this. It is negative while the bucket may hold some. */
  readonly earliestMs: number;
  /** None is granted that falls due this long after the wait for the first, so that replicas take turns. */
  readonly turnMs: number;
}

/** For a limit with no burst. The store counts the tokens of each slice of time, under the slice's start. */
export interface WindowRequest extends Request {
  readonly kind: 'window';
  readonly limit: number;
  /** How long after its start a slice counts. */
  readonly windowMs: number;
  readonly sliceMs: number;
  /** What this replica spent while the store was down. It is counted first. */
  readonly unreported: number;
  /** The window holds at least this many by then, since the other replicas spent without the store too. */
  readonly leastUsed: number;
}

export type TokenRequest = BucketRequest | WindowRequest;

/** A bucket's tokens fall due `intervalMs` apart, and a window's together. */
export interface TokenGrant {
  /** When the first falls due, from the moment of the answer. Also given when none is granted. */
  readonly firstMs: number;
  readonly count: number;
  /** Of a window: how many it holds, with these and all that are booked. */
  readonly used?: number;
  /** Of a window: the time on the store's clock. */
  readonly madeAt?: number;
}

/** What one replica knows of the others. */
export interface Fleet {
  readonly replicas: number;
  /** Those that take their tokens from the store. The others are taken to be spending their share without it. */
  readonly present: number;
  /** This replica's place among them, from 0. */
  readonly rank: number;
  /** The time on the store's clock, as far as this replica can tell. */
  now(): number;
}

/** Tokens that all the replicas of a service draw from. */
export interface SharedTokens {
  readonly fleet: Fleet;
  /** Says that this policy is going to draw. It throws if there is no store to draw from. */
  require(policy: string): void;
  /** Never rejects. Undefined while the store is down. */
  reserve(request: TokenRequest): Promise<TokenGrant | undefined>;
}
