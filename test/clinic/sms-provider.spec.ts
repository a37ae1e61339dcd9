import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, describe, expect, it } from '@jest/globals';
import { ClinicApi, launch, startProvider, tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';

const PHONE = '+15550100001';

describe('the simulated SMS provider', () => {
  let api;
  beforeEach(async () => void (api = new ClinicApi((await startProvider()).url)));
  afterEach(tearDown);

  const switchTo = (fault) => api.request('PUT', '/simulator', fault);
  const received = async () => (await api.get('/simulator')).body.phones;
  const send = (key, to = PHONE) =>
    fetch(`${api.url}/messages`, {
      method: 'POST',
      headers: { 'Idempotency-Key': key },
      body: JSON.stringify({ to, text: `text ${key}` }),
    });
  async function statusesOf(...keys) {
    const statuses: number[] = [];
    for (const key of keys) statuses.push((await send(key)).status);
    return statuses;
  }

  it('keeps its phones and its keys through a kill in the middle of a write', async () => {
    const JOURNAL_FILE = join(tempFolder(), 'phones.jsonl');
    async function start() {
      const run = launch(process.execPath, ['apps/sms-provider/dist/main.js'], { env: { PORT: '0', JOURNAL_FILE } });
      api = new ClinicApi(await run.until(() => /http:\S+/.exec(run.log)?.[0] ?? false));
      return run;
    }
    const first = await start();
    await send('a');
    await first.end('SIGKILL');
    appendFileSync(JOURNAL_FILE, '\n{"to":"+1555');

    await start();

    expect(await statusesOf('a', 'b')).toEqual([200, 201]);
    expect(await received()).toEqual({ [PHONE]: ['text a', 'text b'] });
  });

  it('delivers a repeated key once, or twice when it ignores keys', async () => {
    await statusesOf('a', 'a');
    await switchTo({ mode: 'up', honoursKey: false });
    await statusesOf('b', 'b');
    expect(await received()).toEqual({ [PHONE]: ['text a', 'text b', 'text b'] });
  });

  it('is down for as many calls as asked', async () => {
    await switchTo({ mode: 'down', times: 2 });
    expect(await statusesOf('a', 'b', 'c')).toEqual([503, 503, 201]);
    expect(await received()).toEqual({ [PHONE]: ['text c'] });
  });

  it('fails every other call when flaky', async () => {
    await switchTo({ mode: 'flaky' });
    expect(await statusesOf('a', 'b', 'c', 'd')).toEqual([503, 201, 503, 201]);
  });

  it('takes its time when slow', async () => {
    await switchTo({ mode: 'slow', delayMs: 300 });
    const start = performance.now();
    expect(await statusesOf('a')).toEqual([201]);
    expect(performance.now() - start).toBeGreaterThan(250);
  });

  it('answers 429 with Retry-After past its rate limit', async () => {
    await switchTo({ mode: 'rate-limited', perSecond: 2 });
    const answers = await Promise.all(['a', 'b', 'c'].map((key) => send(key)));
    const refused = answers.filter(({ status }) => status === 429);
    expect(refused.map(({ headers }) => headers.get('retry-after'))).toEqual(['1']);
  });

  it('can deliver and then lose the reply', async () => {
    await switchTo({ mode: 'lost-reply' });
    await expect(send('a')).rejects.toThrow('fetch failed');
    expect(await received()).toEqual({ [PHONE]: ['text a'] });
  });

  it.each(['+15550000000', '5550100', 'constructor'])('refuses the number %s', async (to) => {
    expect((await send('a', to)).status).toBe(400);
    expect(await received()).toEqual({});
  });

  it('names the faults that it has when given another, and keeps its own', async () => {
    await switchTo({ mode: 'down' });
    const { status, body } = await switchTo({ mode: 'dwon' });
    expect([status, body.error]).toEqual([400, expect.stringContaining('"lost-reply"')]);
    expect(await statusesOf('a')).toEqual([503]);
  });
});
