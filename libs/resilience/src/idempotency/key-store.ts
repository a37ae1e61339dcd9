/** A key as its owner writes it. Both times run anew from each write. */
export interface OwnKey {
  readonly id: string;
  readonly owner: string;
  readonly fingerprint: string;
  readonly answer: string | null;
  readonly leaseMs: number;
  readonly keepMs: number;
}

/** A key that an earlier request has. */
export interface TakenKey extends Pick<OwnKey, 'fingerprint' | 'answer'> {
  /** Whether its owner's lease still runs. */
  readonly isHeld: boolean;
}

/** Each operation is one atomic step and one round trip, on the store's clock. */
export interface KeyStore {
  /** Called until it has resolved once. */
  connect(): Promise<void>;
  /** Undefined when the owner has got the key. */
  takeIfFree(key: OwnKey): Promise<TakenKey | undefined>;
  /** An answer is final. */
  updateIfOwned(key: OwnKey): Promise<unknown>;
  freeIfOwned(key: OwnKey): Promise<unknown>;
  /** True if there may be more. */
  removeExpired?(): Promise<boolean>;
  close(): void;
}
