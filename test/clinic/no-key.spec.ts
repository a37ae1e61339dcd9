import { afterAll, beforeAll, beforeEach, expect, it, jest } from '@jest/globals';
import { startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_TEST_MS, startPostgres } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

const MODES = ['direct', 'retry', 'durable'];

describeWith('postgres', 'the clinic with a provider that takes no key', () => {
  let provider;
  let clinic;
  beforeAll(async () => {
    provider = await startProvider();
    clinic = await startClinic(provider, {
      DATABASE_URL: (await startPostgres()).url,
      SMS_TAKES_KEY: 'false',
      RESILIENCE_CIRCUIT_BREAKER_INSTANCES_SMS_MINIMUM_NUMBER_OF_CALLS: '1000',
      RESILIENCE_JOBS_INSTANCES_REMINDER_SERVICE_SEND_REMINDER_DELAY: '200ms',
      REMINDER_RETRIES: '2',
      RESILIENCE_JOBS_WORKER_LEASE: '3s',
    });
  });
  beforeEach(() => {
    switchTo({ mode: 'up' });
    provider.calls = 0;
  });
  afterAll(tearDown);

  const switchTo = (fault) => provider.switchTo({ ...fault, honoursKey: false });
  const textsOf = ({ phone }) => provider.phones[phone] ?? [];
  const reasonFor = async ({ id }) => (await clinic.get('/call-list')).body.find((call) => call.id === id)?.reason;
  const isListed = (one, reason) => eventually(async () => expect(await reasonFor(one)).toBe(reason));
  const isSent = (one) => eventually(async () => expect(await clinic.statusOf(one)).toBe('sent'));
  const jobsIn = (state) => clinic.metric('resilience_jobs', `state="${state}"`);
  const allJobsEnd = () =>
    eventually(async () => (await jobsIn('waiting')) + (await jobsIn('delayed')) + (await jobsIn('running')) === 0);

  it.each([
    ['retry', { mode: 'down', times: 2 }],
    ['durable', { mode: 'down', times: 2 }],
    ['durable', { mode: 'rate-limited' }],
  ])('tries again in %s mode after a refusal: %j', async (mode, fault) => {
    const appointments = await clinic.bookMany(2);
    switchTo(fault);

    await Promise.all(appointments.map((one) => clinic.remind(one, mode)));

    for (const one of appointments) await isSent(one);
    expect(provider.calls).toBeGreaterThan(2);
    expect(appointments.map((one) => textsOf(one).length)).toEqual([1, 1]);
  });

  it('sends a reminder whose job has run out of retries when it is asked for again', async () => {
    const appointment = await clinic.book();
    switchTo({ mode: 'down', times: 3 });
    await clinic.remind(appointment);
    await eventually(async () => (await clinic.statusOf(appointment)) === 'failed');

    await clinic.remind(appointment);

    await isSent(appointment);
    expect(textsOf(appointment)).toHaveLength(1);
  });

  it.each([
    ['did not go', 'requeue', {}, 2],
    ['did go', 'resolve', { step: 'text' }, 1],
  ])('follows an operator who finds that a text in doubt %s', async (_, action, details, calls) => {
    const appointment = await clinic.book();
    switchTo({ mode: 'lost-reply', times: 1 });
    const job = `/jobs/api/jobs/${(await clinic.remind(appointment)).body.reminderId}`;
    await eventually(async () => (await clinic.get(job)).body.uncertain === true);

    await clinic.request('POST', `${job}/${action}`, { ...details, run: (await clinic.get(job)).body.run });

    await isSent(appointment);
    expect([provider.calls, await reasonFor(appointment)]).toEqual([calls, undefined]);
  });

  it('lists a patient whose number is refused', async () => {
    const appointment = await clinic.book({ patientPhone: '+15550000000' });
    await clinic.remind(appointment);
    await isListed(appointment, 'number-refused');
    await allJobsEnd();
    expect(provider.calls).toBe(1);
  });

  it.each(MODES)('lists a patient after a lost reply in %s mode, and sends nothing more in any mode', async (mode) => {
    const appointment = await clinic.book();
    switchTo({ mode: 'lost-reply', times: 1 });
    await clinic.remind(appointment, mode);
    await isListed(appointment, 'no-reply');

    for (const again of MODES) expect((await clinic.remind(appointment, again)).status).toBe(409);

    await allJobsEnd();
    expect([provider.calls, await clinic.statusOf(appointment)]).toEqual([1, 'failed']);
  });

  it.each([
    ['Phoned', ({ reminderId }) => `/reminders/${reminderId}/phoned`],
    ['a cancellation', ({ id }) => `/appointments/${id}/cancel`],
  ])('holds a job whose text is in doubt as failed, until %s settles it', async (_, pathFor) => {
    const appointment = await clinic.book();
    const failed = await jobsIn('failed');
    switchTo({ mode: 'lost-reply', times: 1 });
    const { reminderId } = (await clinic.remind(appointment)).body;
    await eventually(async () => (await jobsIn('failed')) === failed + 1);

    await clinic.request('POST', pathFor({ ...appointment, reminderId }));

    await eventually(async () => (await jobsIn('failed')) === failed);
    expect([provider.calls, await reasonFor(appointment)]).toEqual([1, undefined]);
  });

  it('does not send a scheduled reminder that a request has left in doubt', async () => {
    const startsAt = new Date(Date.now() + 3_602_000).toISOString();
    const appointment = await clinic.book({ startsAt, remindBefore: '1h' });
    switchTo({ mode: 'lost-reply', times: 1 });
    await clinic.remind(appointment, 'direct');

    await allJobsEnd();

    expect([provider.calls, await reasonFor(appointment)]).toEqual([1, 'no-reply']);
  });

  it.each([{ mode: 'slow', delayMs: 300 }, { mode: 'lost-reply' }])(
    'makes one call of requests in every mode at once: %j',
    async (fault) => {
      const appointment = await clinic.book();
      switchTo(fault);
      await Promise.all([...MODES, ...MODES, ...MODES].map((mode) => clinic.remind(appointment, mode)));
      await allJobsEnd();
      expect(provider.calls).toBe(1);
    },
  );

  it('lists a patient whose old time arrives after the new one, when its try has long timed out', async () => {
    const appointment = await clinic.book();
    switchTo({ mode: 'slow', delayMs: 4000, times: 1 });
    await clinic.remind(appointment, 'direct');

    await clinic.request('PATCH', `/appointments/${appointment.id}`, { startsAt: '2030-01-22T09:30:00Z' });

    await eventually(() => textsOf(appointment).length === 2);
    expect(textsOf(appointment)).toEqual([expect.stringContaining('22 Jan'), expect.stringContaining('15 Jan')]);
    expect(await reasonFor(appointment)).toBe('out-of-order');
  });

  it('lists a patient whose text was on its way at a kill -9, and does not send it again', async () => {
    const appointment = await clinic.book();
    switchTo({ mode: 'slow', delayMs: 1000 });
    await clinic.remind(appointment);
    await eventually(() => provider.calls === 1);

    await clinic.crashAndRestart();

    await isListed(appointment, 'no-reply');
    await allJobsEnd();
    expect([provider.calls, textsOf(appointment).length]).toEqual([1, 1]);
  });
});
