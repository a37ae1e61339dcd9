import { describe, expect, it } from '@jest/globals';
import {
  CircuitBreaker,
  ConcurrencyLimit,
  currentAttempt,
  ResilienceRegistry,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { ManualClock } from 'nestjs-resilience-starter/testing';
import {
  concat,
  finalize,
  firstValueFrom,
  lastValueFrom,
  mergeMap,
  NEVER,
  Observable,
  of,
  range,
  Subject,
  take,
  throwError,
  toArray,
} from 'rxjs';
import { bootApp } from '../support/boot.js';

type Stream = Observable<unknown>;

class Feed {
  calls = 0;

  @Retryable({ maxRetries: 2, delay: 100 })
  @ConcurrencyLimit({ name: 'feed', limit: 1 })
  @CircuitBreaker({ name: 'feed' })
  @TimeLimit('1s')
  read(source: () => any): Observable<unknown> {
    this.calls++;
    return source();
  }

  @Retryable({ observable: true })
  announced(): Stream {
    return of(1, 2);
  }

  @Retryable()
  unannounced(): any {
    this.calls++;
    return of(1);
  }
}

async function boot() {
  const clock = new ManualClock();
  const { app } = await bootApp({ adapter: 'none', options: { clock }, providers: [Feed] });
  const registry = app.get(ResilienceRegistry);
  return {
    clock,
    feed: app.get(Feed),
    limit: registry.policy('concurrencyLimit', 'feed'),
    breaker: registry.policy('circuitBreaker', 'feed'),
  };
}

const down = () => throwError(() => new Error('down'));

describe('a method that returns an Observable', () => {
  it('stays lazy, and is called anew for each attempt and each subscriber', async () => {
    const { clock, feed } = await boot();
    const stream = feed.read(() => (currentAttempt()!.attempt < 3 ? down() : of('a', 'b')));
    await clock.advance(1000);
    expect(feed.calls).toBe(0);
    for (const calls of [3, 6]) {
      const [values] = await Promise.all([lastValueFrom(stream.pipe(toArray())), clock.advance(200)]);
      expect([values, feed.calls]).toEqual([['a', 'b'], calls]);
    }
  });

  it('passes on the last error, also one that the method throws', async () => {
    const { clock, feed } = await boot();
    const result = lastValueFrom(feed.read(() => JSON.parse('{'))).catch((error) => error.name);
    await clock.advance(200);
    expect([await result, feed.calls]).toEqual(['SyntaxError', 3]);
  });

  it('holds its slot until it ends', async () => {
    const { clock, feed, limit } = await boot();
    const first = new Subject();
    const seen: unknown[] = [];
    feed.read(() => first).subscribe((value) => seen.push(value));
    feed.read(() => of('second')).subscribe((value) => seen.push(value));
    first.next('first');
    await clock.advance(0);
    expect([seen, limit.queued]).toEqual([['first'], 1]);
    first.complete();
    await clock.advance(0);
    expect([seen, limit.active]).toEqual([['first', 'second'], 0]);
  });

  it('stops on unsubscribe, whether running, queued or sleeping', async () => {
    const { clock, feed, limit, breaker } = await boot();
    let stopped = 0;
    const sleeping = feed.read(() => concat(of(1), down())).subscribe();
    await clock.advance(0);
    const running = feed.read(() => NEVER.pipe(finalize(() => stopped++))).subscribe();
    const queued = feed.read(() => of(1)).subscribe();
    for (const subscription of [sleeping, queued, running]) subscription.unsubscribe();
    await clock.advance(5000);
    expect([feed.calls, stopped, limit.active, limit.queued, clock.pendingTimers]).toEqual([2, 1, 0, 0, 0]);
    expect(breaker.rates.failureRate).toBe(100);
  });

  it('counts as a success when its subscriber leaves after a value, even of an endless source', async () => {
    const { clock, feed, breaker } = await boot();
    await firstValueFrom(feed.read(() => concat(of(1), NEVER)));
    await lastValueFrom(feed.read(() => range(0, Infinity)).pipe(take(3)));
    feed.read(down).subscribe({ error() {} });
    await clock.advance(100);
    expect(breaker.rates.failureRate).toBe(50);
  });

  it('is unsubscribed by its time limit', async () => {
    const { clock, feed, limit } = await boot();
    let stopped = 0;
    const result = lastValueFrom(feed.read(() => NEVER.pipe(finalize(() => stopped++)))).catch((error) => error.name);
    await clock.advance(3200);
    expect([await result, stopped, limit.active]).toEqual(['TimeLimitExceededError', 3, 0]);
  });

  it("hands its values on outside the attempt, so a subscriber's own call is no re-entry", async () => {
    const { feed } = await boot();
    const chained = feed.read(() => of(1)).pipe(mergeMap(() => feed.read(() => of(2))));
    expect(await lastValueFrom(chained)).toBe(2);
  });

  it('refuses whenResult, since its subscriber has had the values by then', () => {
    const declare = () => {
      class Prices {
        @Retryable({ whenResult: (price) => !price })
        latest(): Observable<number> {
          return of(1);
        }
      }
      return Prices;
    };
    expect(declare).toThrow(/Prices\.latest returns an Observable.*whenResult/);
  });

  it('is known by observable: true, and without it gets an error that names the option', async () => {
    const { feed } = await boot();
    expect(await lastValueFrom(feed.announced())).toBe(2);
    await expect(lastValueFrom(feed.unannounced())).rejects.toThrow('observable: true');
    await expect(feed.unannounced()).rejects.toThrow(/Feed\.unannounced .*observable: true/);
    expect(feed.calls).toBe(2);
  });
});
