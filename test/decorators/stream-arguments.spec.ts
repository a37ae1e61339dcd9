import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { ConcurrencyLimit, Fallback, Hedge, Retryable } from 'nestjs-resilience-starter';
import { lastValueFrom, of, Subject, toArray } from 'rxjs';
import { bootApp } from '../support/boot.js';
import { errorWith } from '../support/harness.js';

const refused = () => errorWith({ code: 'ECONNREFUSED' });
const readAll = (stream) => (stream instanceof Readable ? text(stream) : lastValueFrom(stream.pipe(toArray())));

class Importer {
  attempts = 0;

  @Retryable({ delay: 0 })
  async retried(stream, { readsFirst }) {
    if (++this.attempts > 1) return readAll(stream);
    if (readsFirst) await readAll(stream);
    throw refused();
  }

  @Hedge({ delay: 5, budget: '100%' })
  async hedged(stream) {
    this.attempts++;
    const all = await readAll(stream);
    await sleep(30);
    return all;
  }

  @Fallback((_error, stream) => readAll(stream))
  async withFallback(stream, { readsFirst }) {
    await (readsFirst ? readAll(stream) : sleep(5));
    throw refused();
  }

  @ConcurrencyLimit(1)
  async queued(stream, gate?) {
    await gate;
    return readAll(stream);
  }

  @ConcurrencyLimit(1)
  async handsOn(stream) {
    return this.queued(stream);
  }
}

const bootImporter = async () => (await bootApp({ adapter: 'none', providers: [Importer] })).app.get(Importer);

function liveMessages() {
  const subject = new Subject();
  queueMicrotask(() => of('a', 'b').subscribe(subject));
  return subject.asObservable();
}

describe.each([
  ['a Node stream', () => Readable.from(['a', 'b']), 'ab'],
  ['a live Observable', liveMessages, ['a', 'b']],
])('a method that is given %s', (_what, open, whole) => {
  it('is retried while it has read nothing', async () => {
    const importer = await bootImporter();
    expect(await importer.retried(open(), { readsFirst: false })).toEqual(whole);
  });

  it('is not retried once it has read', async () => {
    const importer = await bootImporter();
    await expect(importer.retried(open(), { readsFirst: true })).rejects.toMatchObject({ code: 'ECONNREFUSED' });
    expect(importer.attempts).toBe(1);
  });

  it('is not hedged once it has read', async () => {
    const importer = await bootImporter();
    expect([await importer.hedged(open()), importer.attempts]).toEqual([whole, 1]);
  });

  it('gives its fallback all of it', async () => {
    const importer = await bootImporter();
    expect(await importer.withFallback(open(), { readsFirst: false })).toEqual(whole);
  });

  it('does not fall back once it has read', async () => {
    const importer = await bootImporter();
    await expect(importer.withFallback(open(), { readsFirst: true })).rejects.toMatchObject({ code: 'ECONNREFUSED' });
  });

  it('can hand it to another that has to wait', async () => {
    const importer = await bootImporter();
    const holder = importer.queued(of(1), sleep(20));
    expect(await importer.handsOn(open())).toEqual(whole);
    await holder;
  });
});

it('an Observable that replays is read anew by each attempt', async () => {
  const importer = await bootImporter();
  expect(await importer.retried(of('a', 'b'), { readsFirst: true })).toEqual(['a', 'b']);
});

it('a waiting call fails, rather than lose messages or hold them without end', async () => {
  const importer = await bootImporter();
  const subject = new Subject();
  const call = importer.queued(subject.asObservable(), sleep(1));
  for (let message = 0; message <= 100_000; message++) subject.next(message);
  await expect(call).rejects.toThrow('Over 100000 messages came');
});
