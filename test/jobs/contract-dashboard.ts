import { expect, it } from '@jest/globals';
import { CircuitOpenError, PermanentError } from 'nestjs-resilience-starter';
import { eventually } from '../support/servers.mjs';
import { officeWith } from './contract-lanes.js';
import { failWith, Work } from './harness.js';

const HOUR = 3_600_000;
const dashboard = { enabled: true, access: 'local' };

function apiOf(url, queue) {
  return async (method, path, body?) => {
    const request = { method, headers: { 'content-type': 'application/json' }, body: JSON.stringify(body) };
    const response = await fetch(`${url}/jobs/api/queues/${encodeURIComponent(queue)}/${path}`, request);
    const text = await response.text();
    return { status: response.status, body: text && JSON.parse(text) };
  };
}

export function describeDashboard(boot) {
  it('shows on the dashboard when a job will run, why it waits, and the cause of its error', async () => {
    const instances = { 'Work.patient': { delay: '1h', maxDelay: '1h' } };
    const { jobs, work, reaches, url, queue } = await boot({ dashboard, instances });
    const api = apiOf(url, queue);
    const shown = async (id) => (await api('GET', `job-${id}`)).body.job;
    const runsIn = ({ timestamp, opts, delay }) => (delay === opts.delay ? timestamp + delay - Date.now() : NaN);
    work.behave = (why) => {
      if (why === 'refused') throw new CircuitOpenError('sms', 2 * HOUR);
      throw new Error('Cannot send', { cause: new Error('certificate has expired') });
    };

    await jobs.of(Work, { id: 'retrying', delay: 50 }).patient();
    await jobs.of(Work, { id: 'postponed' }).patient('refused');
    await jobs.of(Work, { id: 'scheduled', delay: '3h' }).patient();
    for (const id of ['retrying', 'postponed']) {
      await eventually(async () => (await reaches(id, 'delayed')).history.length === 1 && reaches(id, 'delayed'));
    }

    const all = await Promise.all(['retrying', 'postponed', 'scheduled'].map(shown));
    expect(all.map((job) => Math.round(runsIn(job) / 60_000))).toEqual([60, 120, 180]);
    expect(all.map(({ data }) => data.waits)).toEqual([
      'to be retried, after attempt 1 met Error: Cannot send; caused by Error: certificate has expired',
      expect.stringMatching(/^postponed, with no attempt spent, by CircuitOpenError.*sms/),
      'for the time that it was scheduled for',
    ]);
    expect(all[0].stacktrace).toEqual([expect.stringMatching(/certificate has expired\n {4}at /)]);
    expect(all[1].stacktrace).toEqual([expect.stringContaining('CircuitOpenError')]);

    await api('PATCH', 'job-scheduled/delay', { runAt: Date.now() + 5 * HOUR });
    expect(Math.round(runsIn(await shown('scheduled')) / 60_000)).toBe(300);
    work.behave = () => 'sent';
    await api('PUT', 'job-retrying/promote');
    await reaches('retrying', 'succeeded');
    await api('PUT', 'promote');
    await reaches('postponed', 'succeeded');
  });

  it("carries out each of the dashboard's actions on a lane, whole", async () => {
    let behave: any = failWith(new PermanentError('No ledger'));
    const Office = officeWith('reports', () => behave());
    const { jobs, reaches, metric, url, queue } = await boot({ dashboard }, { providers: [Office] });
    const api = apiOf(url, `${queue}/reports`);
    const report = (id, delay = 0) => jobs.of(Office, { id, delay }).report(id);
    const paused = (name) => metric('resilience_jobs_paused', `name="${name}"`);

    for (const id of ['a', 'b', 'c']) await report(id).then(() => reaches(id, 'failed'));
    behave = () => 'done';
    await api('PUT', 'job-a/clean');
    await api('PUT', 'job-b/retry');
    expect((await api('PUT', 'retry/failed')).body).toEqual({ retried: 1, skipped: 0 });
    for (const id of ['b', 'c']) await reaches(id, 'succeeded');
    await api('PUT', 'clean/completed');
    expect(await Promise.all(['a', 'b', 'c'].map((id) => jobs.get(id)))).toEqual([undefined, undefined, undefined]);

    await api('PUT', 'pause');
    await report('waiting');
    await report('delayed', HOUR);
    expect([await paused(`${queue}/reports`), await paused(queue)]).toEqual([1, 0]);
    expect(await metric('resilience_jobs', '/reports"', 'state="waiting"')).toBe(1);
    expect((await api('GET', 'job-waiting')).body.job.data.waits).toBe('for the lane to be resumed');
    await api('PUT', 'empty');
    expect([await jobs.get('waiting'), await jobs.get('delayed')]).toEqual([undefined, undefined]);
    await api('PUT', 'resume');

    for (const [path, body] of [
      ['concurrency', { concurrency: 9_999_999_999 }],
      ['rate-limit', { max: 9_999_999_999, duration: 1000 }],
      ['rate-limit', { max: 1, duration: 9_999_999_999 }],
    ]) {
      expect(await api('PUT', path, body)).toMatchObject({
        status: 400,
        body: { message: expect.stringContaining('at most') },
      });
    }
    expect((await api('PUT', 'concurrency', { concurrency: 1_000_000 })).status).toBe(200);
    expect((await api('PUT', 'rate-limit', { max: 1_000_000, duration: 86_400_000 })).status).toBe(200);
    await report('limited').then(() => reaches('limited', 'succeeded'));

    await api('PUT', 'pause');
    expect((await api('PUT', 'obliterate', {})).status).toBe(200);
    expect(await jobs.get('limited')).toBeUndefined();
    await report('afterwards').then(() => reaches('afterwards', 'succeeded'));
  });
}
