/** A key that an earlier request has. */
export interface TakenKey {
  readonly fingerprint: string;
  readonly answer: string | undefined;
  /** Whether its owner's lease still runs. */
  readonly isHeld: boolean;
}

export interface KeyTimes {
  readonly leaseMs: number;
  /** How long a key is kept after its answer. */
  readonly keepMs: number;
  /** The same with no answer. It is at least the lease, or the key would expire under a handler that runs. */
  readonly keepUnansweredMs: number;
}

/** Each operation is one atomic step and one round trip, on the store's clock. */
export interface KeyStore {
  /** Called until it has resolved once. */
  connect(): Promise<void>;
  /** Undefined when `owner` has got the key. */
  takeIfFree(id: string, owner: string, fingerprint: string): Promise<TakenKey | undefined>;
  /** Starts the lease and the time to keep anew, and stores the answer if there is one. An answer is final. */
  updateIfOwned(id: string, owner: string, answer?: string): Promise<void>;
  freeIfOwned(id: string, owner: string): Promise<void>;
  /** True if there may be more. */
  removeExpired?(): Promise<boolean>;
  close(): void;
}
