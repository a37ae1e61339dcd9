import { Inject, Injectable } from '@nestjs/common';
import { RpcException } from '@nestjs/microservices';
import { CircuitBreaker, ConcurrencyLimit, RateLimit, Retryable, TimeLimit } from 'nestjs-resilience-starter';
import { defer, type Observable } from 'rxjs';

/** Every policy's name has "secret" in it, so that a test can see whether one reaches a client. */
export const POLICIES = {
  circuitBreaker: { instances: { secretOpen: { state: 'forced-open' }, secretFragile: { minimumNumberOfCalls: 1 } } },
  rateLimit: { instances: { secretRate: { limit: 1, period: '1h', maxWait: 0 } } },
  concurrencyLimit: { instances: { secretSlots: { limit: 1, maxQueue: 0 } } },
  timeLimit: { instances: { secretTime: { duration: 20 } } },
};

export const DONE = { text: 'done' };

/** Like a query of Prisma, Knex or Mongoose: no promise, and it runs each time that it is awaited. */
// oxlint-disable-next-line unicorn/no-thenable
export const lazily = (work) => ({ then: (resolve, reject) => work().then(resolve, reject) });

/** What the handlers have done, and a gate that holds the slow ones. */
@Injectable()
export class Ledger {
  readonly entries: string[] = [];
  openGate!: () => void;
  private readonly gate = new Promise<void>((resolve) => (this.openGate = resolve));

  async work() {
    this.entries.push('began');
    await this.gate;
    this.entries.push('ended');
    return DONE;
  }

  @CircuitBreaker('secretOpen')
  async notify() {
    return DONE;
  }

  onModuleDestroy() {
    this.entries.push('pool closed');
  }
}

/** The same handlers for any transport. `host` decorates the class, and `handler(name)` each method. */
export function bankClass(host: ClassDecorator, handler: (name: string) => MethodDecorator) {
  @host
  class Bank {
    constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

    @handler('circuit')
    @CircuitBreaker('secretOpen')
    async circuit() {
      return this.ledger.work();
    }

    @handler('rate')
    @RateLimit('secretRate')
    async rate() {
      return DONE;
    }

    @handler('slots')
    @ConcurrencyLimit('secretSlots')
    async slots() {
      return this.ledger.work();
    }

    @handler('slow')
    @TimeLimit('secretTime')
    async slow() {
      return this.ledger.work();
    }

    @handler('nested')
    @Retryable({ delay: 1 })
    async nested() {
      this.ledger.entries.push('charged');
      return this.ledger.notify();
    }

    /** Its first attempt opens the circuit, which refuses the second. */
    @handler('retried')
    @Retryable({ delay: 1 })
    @CircuitBreaker('secretFragile')
    async retried() {
      this.ledger.entries.push('charged');
      throw Object.assign(new Error('The reply was lost'), { code: 'ECONNRESET' });
    }

    @handler('passOn')
    passOn() {
      throw new RpcException({ status: 'error', code: 'CIRCUIT_OPEN', mayHaveHappened: false });
    }

    @handler('crash')
    crash() {
      throw new Error('A bug');
    }

    @handler('ping')
    ping() {
      return DONE;
    }

    @handler('work')
    work() {
      return this.ledger.work();
    }

    @handler('query')
    query() {
      return lazily(() => this.ledger.work());
    }

    @handler('stream')
    stream(): Observable<unknown> {
      return defer(() => this.ledger.work());
    }
  }
  return Bank;
}
