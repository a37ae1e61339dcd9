/** Times are in milliseconds from the moment of asking. */
export interface TokenRequest {
  /** Names the bucket: the policy, and its key if it has one. */
  readonly bucket: readonly string[];
  readonly wanted: number;
  /** The time in which the whole fleet earns one token. */
  readonly intervalMs: number;
  /** The time in which it earns a full bucket, less one token. */
  readonly toleranceMs: number;
  /** No token is dated earlier than this. It is negative while the bucket may hold some. */
  readonly earliestMs: number;
  /** None is granted that falls due later than this. */
  readonly latestMs: number;
  /** Nor any that falls due this long after the wait for the first, so that replicas take turns. */
  readonly turnMs: number;
}

/** A run of tokens, `intervalMs` apart. */
export interface TokenGrant {
  /** When the first falls due, from the moment of the answer. Also given when none is granted. */
  readonly firstMs: number;
  readonly count: number;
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

/** Token buckets that all the replicas of a service draw from. */
export interface SharedTokens {
  readonly fleet: Fleet;
  /** Says that this policy is going to draw. It throws if there is no store to draw from. */
  require(policy: string): void;
  /** Answers quickly, and never rejects. Undefined while the store is down. */
  reserve(request: TokenRequest): Promise<TokenGrant | undefined>;
}
