import { describe, expect, it } from '@jest/globals';
import { CircuitOpenError, PermanentError } from 'nestjs-resilience-starter';
import { eventually } from '../support/servers.mjs';
import { officeWith } from './contract-lanes.js';
import { doubtfulCharge } from './contract-operations.js';
import { failWith, Work } from './harness.js';

const HOUR = 3_600_000;
const dashboard = { enabled: true, access: 'local' };

export function apiOf(url) {
  async function send(path, request?) {
    const response = await fetch(`${url}/jobs/api/${path}`, request);
    return { status: response.status, ...((await response.json()) as any) };
  }
  const headers = { 'content-type': 'application/json' };
  const post = (path, body = {}) => send(path, { method: 'POST', headers, body: JSON.stringify(body) });
  return { get: (path) => send(path), post };
}

export function describeDashboard(boot) {
  describe("the dashboard's API", () => {
    it('tells when a job will run and why it waits, and runs it now', async () => {
      const instances = { 'Work.patient': { delay: '1h', maxDelay: '1h' } };
      const { jobs, work, reaches, url } = await boot({ dashboard, instances });
      const api = apiOf(url);
      work.behave = (why) => {
        if (why === 'refused') throw new CircuitOpenError('sms', 2 * HOUR);
        throw new Error('Cannot send', { cause: new Error('certificate has expired') });
      };

      await jobs.of(Work, { id: 'retrying' }).patient();
      await jobs.of(Work, { id: 'postponed' }).patient('refused');
      await jobs.of(Work, { id: 'scheduled', delay: '3h' }).patient();
      for (const id of ['retrying', 'postponed']) await reaches(id, 'delayed');

      const all = await Promise.all(['retrying', 'postponed', 'scheduled'].map((id) => api.get(`jobs/${id}`)));
      expect(all.map(({ dueAt }) => Math.round((Date.parse(dueAt) - Date.now()) / 60_000))).toEqual([60, 120, 180]);
      expect(all.map(({ waitsFor }) => waitsFor)).toEqual([
        'a retry, since attempt 1 met Error: Cannot send; caused by Error: certificate has expired',
        expect.stringMatching(/^a dependency that turned it away, with CircuitOpenError.*sms/),
        'the time that it was scheduled for',
      ]);
      expect(all[0]).toMatchObject({
        actions: ['run-now', 'cancel'],
        stack: expect.stringMatching(/certificate has expired\n {4}at /),
      });

      work.behave = () => 'sent';
      expect(await api.post('jobs/retrying/run-now')).toEqual({ status: 200, done: true });
      await reaches('retrying', 'succeeded');
      expect((await api.get('jobs/retrying')).timeline.map(({ text }) => text)).toEqual([
        'Enqueued',
        'Attempt 1 failed, with a retry to follow',
        'the dashboard at 127.0.0.1 had it run now',
        'Succeeded',
      ]);
      expect(await api.post('jobs/retrying/run-now')).toMatchObject({
        status: 409,
        message: expect.stringContaining('is succeeded now'),
      });
    });

    it('counts uncertain jobs, groups failures, and acts in bulk on none that is uncertain', async () => {
      const { jobs, work, reaches, url, metric } = await boot({ dashboard });
      const api = apiOf(url);
      work.behave = (error) => (error ? failWith(new PermanentError(error))() : doubtfulCharge());
      const errors = { a: 'No patient p-17', b: 'No patient p-4', c: 'Got 402', unsure: '' };
      for (const [id, error] of Object.entries(errors)) await jobs.of(Work, { id }).quick(error);
      for (const id of Object.keys(errors)) await reaches(id, 'failed');

      await eventually(async () => expect(await metric('resilience_jobs_uncertain')).toBe(1));
      expect((await api.get('overview')).lanes).toMatchObject([{ uncertain: 1, counts: { failed: 4 } }]);
      const { groups } = await api.get('failures?uncertain=false');
      expect(groups).toEqual([
        { type: 'Work.quick', error: 'PermanentError: No patient #', count: 2 },
        { type: 'Work.quick', error: 'PermanentError: Got 402', count: 1 },
      ]);
      expect((await api.get(`bulk/requeue?error=${encodeURIComponent(groups[0].error)}`)).ids).toEqual(['b', 'a']);
      expect(await api.get('bulk/cancel?state=failed')).toEqual({ status: 200, ids: ['c', 'b', 'a'], left: 1 });

      work.behave = () => 'done';
      for (const [action, id] of Object.entries({ requeue: 'a', cancel: 'b' })) {
        const answer = await api.post(`bulk/${action}`, { ids: [id, 'unsure'] });
        expect(answer).toEqual({ status: 200, done: 1, refusals: [expect.stringContaining('"unsure"')] });
      }
      await reaches('a', 'succeeded');
      expect([await jobs.get('b'), (await jobs.get('unsure')).uncertain]).toEqual([undefined, true]);
    });

    it('pauses and resumes a lane, says who did, and clears a limit that an earlier release stored', async () => {
      const Office = officeWith('reports');
      const { jobs, reaches, metric, url, queue, logs } = await boot({ dashboard }, { providers: [Office] });
      const api = apiOf(url);
      const reports = async () => (await api.get('overview')).lanes[1];
      await jobs.of(Office, { id: 'first' }).report('a');
      await reaches('first', 'succeeded');
      for (const [key, value] of Object.entries({ concurrency: '2', max: '10', duration: '1000' })) {
        await jobs.connection.driver.metadata.set({ queue: `${queue}~lane-reports` }, key, value);
      }

      await api.post('lanes/reports/pause');
      await jobs.of(Office, { id: 'held' }).report('b');

      expect(await reports()).toMatchObject({
        pause: { by: 'the dashboard at 127.0.0.1', at: expect.any(String) },
        limits: ['2 at once', '10 in 1000 ms'],
        counts: { waiting: 1 },
        oldestDueAt: expect.any(String),
      });
      await eventually(async () => expect(await metric('resilience_jobs_paused', `"${queue}/reports"`)).toBe(1));
      expect((await api.get('jobs/held')).waitsFor).toBe('its lane to be resumed');
      await api.post('lanes/reports/clear-limits');
      expect(await reports()).toMatchObject({ limits: [], pause: expect.anything() });
      await api.post('lanes/reports/resume');
      await reaches('held', 'succeeded');
      expect(await reports()).not.toHaveProperty('pause');
      expect(logs).toContain('log: pause of lane "reports", by "the dashboard at 127.0.0.1"');
      expect((await api.post('lanes/none/pause')).status).toBe(404);
    });

    it('shows the jobs of a type that no running worker has', async () => {
      const Office = officeWith(undefined);
      const { jobs, url, metric } = await boot({ dashboard }, { providers: [Office] });
      await jobs.of(Office, { delay: '1h' }).remind();
      await jobs.of(Work, { id: 'renamed', delay: '1h' }).quick();

      await eventually(async () => (await metric('resilience_jobs_unclaimable')) === 1);
      expect((await apiOf(url).get('overview')).lanes[0].unclaimable).toEqual([{ type: 'Work.quick', count: 1 }]);
      expect((await apiOf(url).get('jobs/renamed')).waitsFor).toContain('None that is running does');
    });
  });
}
