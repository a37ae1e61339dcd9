/** A key that an earlier request has. */
export interface TakenKey {
  readonly fingerprint: string;
  readonly answer: string | undefined;
  /** Whether its owner's lease still runs. */
  readonly isHeld: boolean;
}

export interface KeyTimes {
  readonly leaseMs: number;
  readonly keepMs: number;
}

/** Each operation is one atomic step and one round trip, on the store's clock. */
export interface KeyStore {
  /** Called until it has resolved once. */
  connect(): Promise<void>;
  /** Undefined when `owner` has got the key. */
  takeIfFree(id: string, owner: string, fingerprint: string): Promise<TakenKey | undefined>;
  /** Starts the lease and the time to keep anew, and stores the answer if there is one. */
  updateIfOwned(id: string, owner: string, answer?: string): Promise<void>;
  freeIfOwned(id: string, owner: string): Promise<void>;
  /** True if there may be more. */
  removeExpired?(): Promise<boolean>;
  close(): void;
}
