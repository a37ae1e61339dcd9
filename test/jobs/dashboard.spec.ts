import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { Job, Recurring } from 'nestjs-resilience-starter/jobs';
import { chromium } from 'playwright-core';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, freePort, startPostgres } from '../support/servers.mjs';
import { bootJobs, failWith, Work } from './harness.js';

const CREDENTIALS = { username: 'operator', password: 'pä:ss' };
const basic = (text: string) => ({ authorization: `Basic ${Buffer.from(text).toString('base64')}` });
const SIGNED_IN = basic('operator:pä:ss');

/** Unlike fetch, it sends exactly the headers that it is given. */
async function send(url: string, headers = {}, method = 'GET') {
  const [response] = await once(request(url, { method, headers, agent: false }).end(), 'response');
  const body = Buffer.concat(await response.toArray()).toString();
  return { status: response.statusCode, headers: response.headers, body };
}

describe('a dashboard with its store down', () => {
  const boot = async (dashboard) =>
    bootJobs({ url: `postgres://127.0.0.1:${await freePort()}/app`, ...(dashboard && { dashboard }) });

  it('is off by default', async () => {
    expect((await send(`${(await boot(undefined)).url}/jobs`)).status).toBe(404);
  });

  it('does not start open to anyone, or with half its credentials', async () => {
    await expect(boot({ enabled: true })).rejects.toThrow(/credentials .* authorize .* access: local/);
    await expect(boot({ enabled: true, access: 'local', username: 'a' })).rejects.toThrow('both username and password');
  });

  it('says so', async () => {
    const { url } = await boot({ enabled: true, access: 'local' });
    expect(await send(`${url}/jobs`)).toMatchObject({ status: 503, body: expect.stringContaining('unavailable') });
  });
});

describeWith('postgres', 'the dashboard', () => {
  let store;
  beforeAll(async () => {
    store = await startPostgres();
  });
  const boot = (dashboard, more = {}, settings = {}) =>
    bootJobs({ url: store.url, dashboard: { enabled: true, ...dashboard }, ...settings }, more);

  async function failOne({ jobs, work, reaches }, text = 'down') {
    work.behave = failWith(new Error(text));
    await jobs.of(Work, { id: 'a/1' }).quick(text);
    await reaches('a/1', 'failed');
  }

  describe.each(['express', 'fastify'])('on %s', (adapter) => {
    it("asks for credentials on every path, outside the app's prefix", async () => {
      const setup = (app) => app.setGlobalPrefix('api');
      const { url } = await boot({ ...CREDENTIALS, path: '/ops/jobs/' }, { adapter, setup });

      for (const path of ['', '/', '/api/queues', '/static/images/logo.svg']) {
        const at = `${url}/ops/jobs${path}`;
        for (const headers of [{}, basic('operator:wrong'), basic(':'), { authorization: 'Bearer x' }]) {
          expect(await send(at, headers)).toMatchObject({
            status: 401,
            headers: { 'www-authenticate': expect.any(String) },
          });
        }
        expect((await send(at, SIGNED_IN)).status).toBe(200);
      }
    });

    it('takes an action from its own page but not from another site, and lets nobody write a job', async () => {
      const booted = await boot(CREDENTIALS, { adapter });
      await failOne(booted);
      const api = `${booted.url}/jobs/api/queues/${booted.queue}`;
      const retry = (headers) => send(`${api}/job-a~002f1/retry`, { ...SIGNED_IN, ...headers }, 'PUT');

      for (const headers of [
        { origin: 'https://other.example' },
        { origin: 'null' },
        { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate' },
        { 'sec-fetch-site': 'same-site' },
      ]) {
        expect((await retry(headers)).status).toBe(403);
      }
      for (const [method, path] of [
        ['POST', 'add'],
        ['PATCH', 'job-a~002f1/update-data'],
      ]) {
        const headers = { ...SIGNED_IN, 'content-type': 'application/json' };
        const body = JSON.stringify({ name: 'x', data: {}, jobData: {}, options: {} });
        expect((await fetch(`${api}/${path}`, { method, headers, body })).status).toBe(403);
      }
      expect(booted.work.runs).toHaveLength(3);

      expect((await retry({ origin: booted.url })).status).toBe(204);
      await eventually(() => booted.failures.length === 2);
      expect((await send(`${api}/retry/failed`, SIGNED_IN, 'PUT')).status).toBe(200);
      await eventually(() => booted.failures.length === 3);
      expect(booted.work.runs.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 1, 2, 3, 1, 2, 3]);
      expect(JSON.parse((await send(`${api}/job-a~002f1/logs`, SIGNED_IN)).body)).toHaveLength(9);
    });
  });

  it('leaves an uncertain job out of "retry all", and retries it by itself', async () => {
    const booted = await boot({ access: 'local' }, {}, { instances: { 'Work.patient': { idempotent: false } } });
    await failOne(booted);
    await booted.jobs.of(Work, { id: 'charge' }).patient();
    await booted.reaches('charge', 'failed');
    booted.work.behave = () => 'done';
    const api = `${booted.url}/jobs/api/queues/${booted.queue}`;

    expect(JSON.parse((await send(`${api}/retry/failed`, {}, 'PUT')).body)).toEqual({ retried: 1, skipped: 1 });
    await booted.reaches('a/1', 'succeeded');
    expect(await booted.jobs.get('charge')).toMatchObject({ state: 'failed' });
    expect((await send(`${api}/job-charge`)).body).toContain('Uncertain: it may have had its effect.');
    expect((await send(`${api}/retry/completed`, {}, 'PUT')).status).toBe(400);

    await send(`${api}/job-charge/retry`, {}, 'PUT');
    await booted.reaches('charge', 'succeeded');
  });

  it('with local access serves no request that came through a proxy or under another name', async () => {
    const { url } = await boot({ access: 'local' });
    const status = async (headers) => (await send(`${url}/jobs/api/queues`, headers)).status;

    expect([await status({}), await status({ host: 'localhost:3000' })]).toEqual([200, 200]);
    for (const name of ['x-forwarded-for', 'forwarded', 'x-real-ip', 'via', 'host']) {
      expect(await status({ [name]: 'localhost.example' })).toBe(403);
    }
  });

  it('lets in only those for whom authorize says true, even when it throws', async () => {
    const answers = { admin: true, truthy: 'yes', guest: false };
    const authorize = async ({ headers }) => answers[headers.role] ?? failWith(new Error('no role'))();
    const { url } = await boot({}, { options: { authorize } });

    const statuses = ['admin', 'truthy', 'guest', 'none'].map(
      async (role) => (await send(`${url}/jobs`, { role })).status,
    );

    expect(await Promise.all(statuses)).toEqual([200, 403, 403, 403]);
  });

  describeWith('chromium', 'in a browser', () => {
    let browser;
    beforeAll(async () => {
      browser = await chromium.launch({ executablePath: findProgram('chromium') });
    });
    afterAll(() => browser?.close());

    it("shows a job's text as text, and requeues it once with its history kept", async () => {
      const markup = '<script>window.ran = 1</script><img src=x onerror="window.ran = 1">';
      const booted = await boot(CREDENTIALS, { adapter: 'fastify' }, { queue: '@bank/clinic' });
      await failOne(booted, markup);
      const page = await browser.newPage({ httpCredentials: CREDENTIALS, locale: 'en-US' });
      const hosts = new Set();
      page.on('response', (response) => hosts.add(new URL(response.url()).origin));
      const shows = (text) => eventually(async () => expect(await page.innerText('body')).toContain(text));

      await page.goto(`${booted.url}/jobs`);
      await page.getByRole('link', { name: '@bank/clinic' }).first().click();
      await page.getByRole('link', { name: /failed/i }).click();
      await shows(`Quick ${markup}`);
      await page.getByText('Logs', { exact: true }).click();
      await shows(`attempt 1 retried: Error: ${markup}`);
      await shows(`attempt 3 failed: Error: ${markup}`);
      await page.getByText('Data', { exact: true }).click();
      await shows('"<script>window.ran = 1</script>');

      booted.work.behave = () => 'sent';
      // The card's buttons have no names; Retry is the first.
      await page.getByText('job-a~002f1').locator('xpath=following::button').first().click();
      await page.getByRole('button', { name: 'Confirm' }).click();

      const job = await booted.reaches('a/1', 'succeeded');
      expect([job.attempts, job.history.length, booted.work.runs.length]).toEqual([1, 3, 4]);
      expect(await page.evaluate('window.ran')).toBeUndefined();
      expect([...hosts]).toEqual([booted.url]);
    });

    it('offers only what works, says why a value is refused, and shows lanes and schedules', async () => {
      class Ledger {
        @Recurring({ id: 'settlement', cron: '30 2 1 1 *', timeZone: 'Europe/London' })
        @Job({ queue: 'ledger' })
        async settle() {}
      }
      const booted = await boot({ access: 'local' }, { providers: [Work, Ledger] });
      await booted.jobs.of(Work, { id: 'done' }).quick();
      await booted.reaches('done', 'succeeded');
      await failOne(booted);
      await booted.jobs.of(Work, { id: 'later', at: new Date('2999-06-01T12:00Z') }).quick();
      const page = await browser.newPage({ locale: 'de-DE' });
      const shows = (text) => eventually(async () => expect(await page.innerText('body')).toContain(text));

      async function actionsOn(status, id) {
        await page.goto(`${booted.url}/jobs/queue/${booted.queue}?status=${status}`);
        await shows(id);
        const names: string[] = [];
        for (const button of await page.locator('[class^=jobActions] button:visible').all()) {
          await button.hover();
          const tip = page.getByText(/^(Promote|Reschedule|Retry|Clean|Duplicate|Update Data)$/);
          names.push(
            await eventually(async () => (await tip.allInnerTexts()).find((name) => !names.includes(name)) ?? false),
          );
        }
        return names;
      }

      expect(await actionsOn('completed', 'job-done')).toEqual(['Clean']);
      expect(await actionsOn('failed', 'job-a~002f1')).toEqual(['Retry', 'Clean']);
      expect(await actionsOn('delayed', 'job-later')).toEqual(['Promote', 'Reschedule', 'Clean']);
      await shows('for the time that it was scheduled for');
      await shows('2999');

      await page.locator('main [class*=trigger-]').first().click();
      await page.getByRole('menuitem', { name: 'Empty' }).waitFor();
      expect(await page.getByRole('menuitem').allInnerTexts()).not.toContain('Add job');
      await page.getByRole('menuitem', { name: 'Set concurrency' }).click();
      await page.getByRole('spinbutton').fill('9999999999');
      await page.getByRole('button', { name: 'Save' }).click();
      await shows('The concurrency can be 1,000,000 at most.');

      await page.goto(`${booted.url}/jobs/job-schedulers`);
      for (const text of ['settlement', `${booted.queue}/ledger`, '30 2 1 1 *', 'Europe/London']) await shows(text);
      expect(await page.locator('tbody button[aria-label]:visible').count()).toBe(0);
    });

    it('cannot be used or framed by a page of another site', async () => {
      const booted = await boot({ access: 'local' });
      await failOne(booted);
      const other = createServer((_, response) =>
        response.setHeader('content-type', 'text/html').end(`<iframe src="${booted.url}/jobs"></iframe>`),
      );
      await once(other.listen(0, '127.0.0.1').unref(), 'listening');
      const page = await browser.newPage();
      await page.goto(`http://127.0.0.1:${(other.address() as any).port}`);

      const retry = `${booted.url}/jobs/api/queues/${booted.queue}/retry/failed`;
      await expect(page.evaluate(`fetch(${JSON.stringify(retry)}, { method: 'PUT' })`)).rejects.toThrow(
        'Failed to fetch',
      );

      expect(page.frames()[1].url()).not.toContain('/jobs');
      expect(booted.work.runs).toHaveLength(3);
    });
  });
});
