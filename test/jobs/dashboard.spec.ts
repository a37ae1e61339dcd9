import { once } from 'node:events';
import { createServer, request } from 'node:http';
import { afterAll, beforeAll, describe, expect, it } from '@jest/globals';
import { PermanentError } from 'nestjs-resilience-starter';
import { Job, Recurring, step } from 'nestjs-resilience-starter/jobs';
import { chromium } from 'playwright-core';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, freePort, startPostgres } from '../support/servers.mjs';
import { apiOf } from './contract-dashboard.js';
import { doubtfulCharge } from './contract-operations.js';
import { bootJobs, failWith, untilAborted, Work } from './harness.js';

const CREDENTIALS = { username: 'operator', password: 'pä:ss' };
const basic = (text: string) => ({ authorization: `Basic ${Buffer.from(text).toString('base64')}` });
const SIGNED_IN = basic('operator:pä:ss');

/** Unlike fetch, it sends exactly the headers that it is given. */
async function send(url: string, headers = {}, method = 'GET', text?: string) {
  const [response] = await once(request(url, { method, headers, agent: false }).end(text), 'response');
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
    expect(await send(`${url}/jobs/api/overview`)).toMatchObject({
      status: 503,
      body: expect.stringContaining('unavailable'),
    });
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

      for (const path of ['', '/', '/api/jobs', '/main.js']) {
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

    it('takes an action from its own page but not from another site, and notes who took it', async () => {
      const booted = await boot(CREDENTIALS, { adapter });
      await failOne(booted);
      const requeue = (headers) =>
        send(`${booted.url}/jobs/api/jobs/a%2F1/requeue`, { ...SIGNED_IN, ...headers }, 'POST');

      for (const headers of [
        { origin: 'https://other.example' },
        { origin: 'null' },
        { 'sec-fetch-site': 'cross-site', 'sec-fetch-mode': 'navigate' },
        { 'sec-fetch-site': 'same-site' },
      ]) {
        expect((await requeue(headers)).status).toBe(403);
      }
      expect(booted.work.runs).toHaveLength(3);

      expect((await requeue({ origin: booted.url })).status).toBe(200);
      await eventually(() => booted.failures.length === 2);
      expect((await booted.jobs.get('a/1'))!.history[3]).toMatchObject({ outcome: 'requeued', by: 'operator' });
    });

    it('refuses a bad request with its cause, and changes nothing', async () => {
      const booted = await boot({ access: 'local' }, { adapter });
      await failOne(booted);
      const post = (path, body, type = 'application/json') =>
        send(`${booted.url}/jobs/api/${path}`, { 'content-type': type }, 'POST', body);
      const get = (path) => send(`${booted.url}/jobs/${path}`);

      for (const [answer, status, cause] of [
        [await post('jobs/a%2F1/requeue', '{"run":1}'), 409, 'has run since'],
        [await post('jobs/a%2F1/resolve', '{"stp":"charge"}'), 400, 'stp is not an option'],
        [await post('jobs/a%2F1/resolve', '{"step":null}'), 400, 'step must be text'],
        [await post('jobs/a%2F1/resolve', '[]'), 400, 'must be an object'],
        [await post('jobs/a%2F1/resolve', '{', 'text/plain'), 400, 'JSON'],
        [await post('jobs/a%2F1/resolve', ' '.repeat(110_000), 'text/plain'), 413, '100 kB'],
        [await post('jobs/a%2F1/abort', '{}'), 409, 'is failed now'],
        [await post('jobs/none/cancel', '{}'), 404, 'No job has the id'],
        [await post('bulk/requeue', '{"ids":"all"}'), 400, 'ids must be a list'],
        [await post('bulk/resolve', '{"ids":["a/1"]}'), 404, 'requeue and cancel'],
        [await get('api/jobs?state=active'), 400, 'state must be one of'],
        [await get('api/jobs/a%2F1/requeue'), 404, 'no such route'],
        [await get('dashboard.js'), 404, 'no such route'],
      ] as const) {
        expect(answer).toMatchObject({ status, body: expect.stringContaining(cause) });
      }
      expect(await booted.jobs.get('a/1')).toMatchObject({ state: 'failed', run: 3 });
    });
  });

  it('notes the name that authorize gives, and not one from the request', async () => {
    const booted = await boot({}, { options: { authorize: () => ({ by: 'night shift' }) } });
    await failOne(booted);
    await apiOf(booted.url).post('jobs/a%2F1/resolve', { by: 'another' });
    expect((await booted.jobs.get('a/1'))!.history.at(-1)).toMatchObject({ by: 'night shift' });
  });

  it('with local access serves no request that came through a proxy or under another name', async () => {
    const { url } = await boot({ access: 'local' });
    const status = async (headers) => (await send(`${url}/jobs/api/jobs`, headers)).status;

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

    async function open(url: string, options = {}) {
      const page = await browser.newPage(options);
      const problems: string[] = [];
      page.on('pageerror', (error) => problems.push(error.message));
      page.on('console', (message) => /Content Security|Trusted/.test(message.text()) && problems.push(message.text()));
      page.on('request', (sent) => new URL(sent.url()).host !== new URL(url).host && problems.push(sent.url()));
      await page.goto(url);
      return {
        page,
        problems,
        shows: (text) => eventually(async () => expect(await page.innerText('body')).toContain(text)),
        press: (name) => page.getByRole('button', { name }).click(),
        follow: (name) => page.getByRole('link', { name }).first().click(),
      };
    }

    it("finds a job and requeues it by keyboard, on a phone, and shows the job's text as text", async () => {
      const markup = `<script>window.ran = 1</script><img src=x onerror="window.ran = 1">${'x'.repeat(90)}`;
      const booted = await boot({ ...CREDENTIALS, path: '/ops/jobs' }, { adapter: 'fastify' });
      await failOne(booted, markup);
      const phone = { httpCredentials: CREDENTIALS, viewport: { width: 360, height: 700 } };
      const { page, shows, problems } = await open(`${booted.url}/ops/jobs`, phone);
      async function tabTo(text: string) {
        await shows(text);
        expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(360);
        const focused = 'document.activeElement.ariaLabel ?? document.activeElement.textContent';
        for (let presses = 0; (await page.evaluate(focused)) !== text; presses++) {
          expect(presses).toBeLessThan(30);
          await page.keyboard.press('Tab');
        }
      }

      await tabTo('Search');
      await page.keyboard.press('Shift+Tab');
      await page.keyboard.type('ONERROR\n');
      await shows(`Quick ${markup}`);
      expect(page.url()).toBe(`${booted.url}/ops/jobs?view=jobs&text=ONERROR`);
      booted.work.behave = () => 'sent';
      for (const control of ['a/1', 'Requeue', 'Confirm']) {
        await tabTo(control);
        await page.keyboard.press('Enter');
      }

      for (const text of ['operator requeued it', 'Succeeded', '"sent"', `Error: ${markup}`]) await shows(text);
      expect([await page.evaluate('window.ran'), problems]).toEqual([undefined, []]);
    });

    it('settles an uncertain job, and refuses an answer about an earlier run', async () => {
      const { url, jobs, work, reaches } = await boot({ access: 'local' });
      work.behave = () => doubtfulCharge().then((charge) => step('book', () => `booked ${String(charge)}`));
      await jobs.of(Work, { id: 'pay-1' }).quick();
      await reaches('pay-1', 'failed');
      const { page, shows, press, follow, problems } = await open(`${url}/jobs/`);

      await shows('failed\n1\nof which uncertain\n1');
      await follow('Settle the uncertain jobs');
      await follow('pay-1');
      await shows('Did it happen?');
      await press('No, it did not happen');
      await jobs.requeue('pay-1');
      await eventually(async () => (await jobs.get('pay-1'))!.run === 2);
      await press('Confirm');
      await shows('has run since you looked at it');
      await press('Close');

      await shows('The app requeued it');
      await press('Yes, “charge” happened');
      await shows('cannot be changed afterwards');
      await page.getByRole('textbox').fill('ch_1');
      await press('Confirm');
      await shows('The result is not JSON.');
      await page.getByRole('textbox').fill('"ch_1"');
      await press('Confirm');

      await shows('"booked ch_1"');
      expect([work.runs.length, problems]).toEqual([3, []]);
    });

    it('opens and cancels a job whose id a URL cannot hold in its path', async () => {
      const { url, jobs } = await boot({ access: 'local' });
      const { page, shows, press } = await open(`${url}/jobs`);

      for (const id of ['.', '..']) {
        await jobs.of(Work, { id, delay: '1h' }).quick();
        await page.goto(`${url}/jobs?job=${id}`);
        await shows('It waits for the time that it was scheduled for.');
        await press('Cancel job');
        await press('Confirm');
        await shows(`No job has the id ${id}`);
        expect(await jobs.get(id)).toBeUndefined();
      }
    });

    it("does not take a proxy's 404 to mean that there is no such job", async () => {
      const { page, shows } = await open(`${(await boot({ access: 'local' })).url}/jobs?job=pay-1`);
      await shows('No job has the id pay-1');

      await page.route('**/api/**', (route) => route.fulfill({ status: 404, body: 'No such backend' }));
      await page.reload();

      await shows('The request was refused. (HTTP 404)');
      expect(await page.innerText('body')).not.toContain('No job has');
    });

    it('says which attempt is running, and aborts it', async () => {
      const { url, jobs, work, reaches } = await boot({ access: 'local' });
      work.behave = () => untilAborted().then((reason) => failWith(reason)());
      await jobs.of(Work, { id: 'report' }).quick();
      await reaches('report', 'running');
      const { shows, press } = await open(`${url}/jobs?job=report`);

      await shows('Attempt 1 is running.');
      await press('Abort');
      await press('Confirm');

      await shows('JobAbortedError: Aborted by the dashboard');
      expect(await jobs.get('report')).toMatchObject({ state: 'failed' });
    });

    it('says what to do if an effect in no step did happen', async () => {
      class Transfers {
        @Job({ idempotent: false })
        async send() {
          throw new Error('No answer');
        }
      }
      const { url, jobs, reaches } = await boot({ access: 'local' }, { providers: [Transfers] });
      await jobs.of(Transfers, { id: 'transfer' }).send();
      await reaches('transfer', 'failed');
      const { shows, press } = await open(`${url}/jobs?job=transfer`);

      await shows('Transfers.send may have happened. If it did, do the rest by hand');
      await press('End as succeeded');
      await press('Confirm');

      const { history } = await reaches('transfer', 'succeeded');
      expect(history.at(-1)).toMatchObject({ by: 'the dashboard at 127.0.0.1' });
    });

    it('counts the jobs of a group of failures before it requeues them, and takes no later one', async () => {
      const { url, jobs, work, reaches, failures } = await boot({ access: 'local' });
      work.behave = (error) => failWith(new PermanentError(error))();
      const fail = (error, id?) => jobs.of(Work, { id }).quick(error);
      await Promise.all([
        fail('Declined', 'declined'),
        ...Array.from({ length: 60 }, (_, n) => fail(`No ledger ${n}`)),
      ]);
      await eventually(() => failures.length === 61);
      const { shows, press, follow } = await open(`${url}/jobs?view=jobs&state=failed`);

      await follow('PermanentError: No ledger #');
      await shows('Only those that failed with');
      await press('Requeue all that match');
      await shows('Requeue 60 jobs?');
      await fail('No ledger 61', 'later').then(() => reaches('later', 'failed'));
      work.behave = () => 'done';
      await press('Requeue 60 jobs');

      await shows('Requeued 60 of 60 jobs.');
      expect((await jobs.list({ state: 'failed' })).jobs.map(({ id }) => id)).toEqual(['later', 'declined']);
    });

    it('shows why an action was refused, by the guard or with the store down, and no success', async () => {
      const own = await startPostgres();
      const booted = await boot(CREDENTIALS, {}, { url: own.url });
      await failOne(booted);
      const { page, shows, press } = await open(`${booted.url}/jobs?job=a/1`, { httpCredentials: CREDENTIALS });
      await press('Requeue');

      await page.route('**/requeue?*', async (route) => {
        const { status, body } = await send(route.request().url(), basic('operator:old'), 'POST');
        await route.fulfill({ status, body });
      });
      await press('Confirm');
      await shows('Sign in first. (HTTP 401)');
      await page.route('**/requeue?*', (route) => route.fulfill({ contentType: 'text/html', body: 'Sign in' }));
      await press('Confirm');
      await shows('Something other than the service answered.');

      await page.unrouteAll();
      await own.stop();
      await press('Confirm');
      await shows('(HTTP 503) It may have been done all the same');
      await press('Close');
      await shows('What you see below may be out of date.');
      expect([await page.getByRole('status').innerText(), booted.work.runs.length]).toEqual(['', 3]);
    });

    it("shows a schedule's failed run and its next time, and pauses its lane", async () => {
      class Ledger {
        @Recurring({ id: 'settlement', every: '1s' })
        @Recurring({ id: 'sweep', every: '6h' })
        @Job({ queue: 'ledger', retries: 0 })
        async settle() {
          throw new Error('No bank');
        }
      }
      const booted = await boot(CREDENTIALS, { providers: [Ledger] });
      await eventually(() => booted.failures.length > 0);
      const { page, shows, press, follow } = await open(`${booted.url}/jobs?view=schedules`, {
        httpCredentials: CREDENTIALS,
      });

      for (const text of ['settlement', 'every 1s', 'every 6h', 'Error: No bank', 'never']) await shows(text);
      expect(await page.locator('[data-column="Next run"] time').count()).toBe(4);
      await follow('Overview');
      await press('Pause ledger');
      await press('Confirm');
      await shows('paused by operator');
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

      const retry = `${booted.url}/jobs/api/jobs/a%2F1/requeue`;
      await expect(page.evaluate(`fetch(${JSON.stringify(retry)}, { method: 'POST' })`)).rejects.toThrow(
        'Failed to fetch',
      );

      expect(page.frames()[1].url()).not.toContain('/jobs');
      expect(booted.work.runs).toHaveLength(3);
    });
  });
});
