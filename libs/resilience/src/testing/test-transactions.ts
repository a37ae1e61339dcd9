import { AsyncLocalStorage } from 'node:async_hooks';
import type { EmbeddedStore } from '../jobs/api/embedded-store.js';
import type { NewJob } from '../jobs/base.scheduler.js';

interface Scope {
  readonly jobs: NewJob[];
  isOpen: boolean;
}

/** Holds back the jobs that are enqueued in a transaction until it commits. */
export class TestTransactions {
  private readonly scopes = new AsyncLocalStorage<Scope>();

  constructor(private readonly commit: (job: NewJob) => void) {}

  /** The jobs of the transaction that the caller is in, if it is in one. */
  uncommitted(): NewJob[] | undefined {
    const scope = this.scopes.getStore();
    return scope?.isOpen ? scope.jobs : undefined;
  }

  async run<T>(work: () => T | PromiseLike<T>): Promise<T> {
    const scope: Scope = { jobs: [], isOpen: true };
    try {
      const result = await this.scopes.run(scope, work);
      for (const job of scope.jobs) this.commit(job);
      return result;
    } finally {
      scope.isOpen = false;
    }
  }

  /** Makes each of the store's transactions one of these. */
  follow(store: EmbeddedStore): void {
    const transaction = store.transaction.bind(store);
    store.transaction = (work) => this.run(() => transaction(work));
  }
}
