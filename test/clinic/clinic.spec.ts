import { spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { createServer } from 'node:http';
import { afterAll, afterEach, beforeAll, describe, expect, it, jest } from '@jest/globals';
import { Clinic, listen, startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_TEST_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

const BOOKING = { patientName: 'Patient 0', patientPhone: '+15550109999', startsAt: '2030-01-15T09:30:00Z' };
const BAD_NUMBER = { patientPhone: '+15550000000' };

let provider;
let clinic;

beforeAll(async () => {
  provider = await startProvider();
  // These tests share one clinic, so its breaker must not open on their failures. It has a file of its own.
  clinic = await startClinic(provider, { RESILIENCE_CIRCUIT_BREAKER_INSTANCES_SMS_MINIMUM_NUMBER_OF_CALLS: '1000' });
});
afterEach(() => {
  provider.switchTo({ mode: 'up' });
  provider.calls = 0;
});
afterAll(tearDown);

describe('appointments', () => {
  it('books one, and shows it alone and in the list with a pending reminder', async () => {
    const { status, body } = await clinic.request('POST', '/appointments', BOOKING);
    expect([status, body]).toEqual([201, { id: expect.any(String) }]);

    const { body: appointment } = await clinic.get(`/appointments/${body.id}`);
    expect(appointment).toEqual({
      ...BOOKING,
      id: body.id,
      startsAt: '2030-01-15T09:30:00.000Z',
      reminderId: expect.any(String),
      status: 'pending',
      remindBefore: null,
      cancelledAt: null,
      reminder: {
        progress: 'not-asked',
        sendAt: null,
        problem: null,
        mayHaveArrived: false,
        isInDoubt: false,
        wasTold: false,
        mayBeOutOfOrder: false,
        phonedAt: null,
      },
    });
    expect((await clinic.get('/appointments')).body).toContainEqual(appointment);
    expect((await clinic.get(`/reminders/${appointment.reminderId}`)).body).toEqual({ status: 'pending' });
  });

  it('lists the latest first, up to a limit', async () => {
    const [, second, third] = await clinic.bookMany(3);
    expect((await clinic.get('/appointments?limit=2')).body.map(({ id }) => id)).toEqual([third.id, second.id]);
  });

  it('takes a booking as people type it', async () => {
    const typed = { patientName: ' Patient 0 ', patientPhone: '+1 (555) 010-9999' };
    const { id } = await clinic.book({ ...typed, startsAt: '2030-01-15T10:30:00+01:00' });
    expect((await clinic.get(`/appointments/${id}`)).body).toMatchObject({
      ...BOOKING,
      startsAt: '2030-01-15T09:30:00.000Z',
    });
  });

  it.each([
    '020 7946 0958',
    '+44 (0)20 7946 0958',
    '0044 20-7946-0958',
    '(020)\u00a07946 0958 ',
    '\u202a+44 20\u202f7946\u20110958\u202c\u200e',
  ])("reads %j as a number of the clinic's country", async (patientPhone) => {
    const { id } = await clinic.book({ patientPhone });
    expect((await clinic.get(`/appointments/${id}`)).body.patientPhone).toBe('+442079460958');
  });

  it.each([
    ['patientName', undefined],
    ['patientName', '  '],
    ['patientName', '\u200e'],
    ['patientName', 'a\0b'],
    ['patientName', 'a'.repeat(201)],
    ['patientPhone', 15550109999],
    ['patientPhone', 'call me'],
    ['patientPhone', '020 7946'],
    ['patientPhone', '020 7946 0958 ext 12'],
    ['remindBefore', 'a day'],
    ['remindBefore', -1],
    ['startsAt', '2020-01-15T09:30:00Z'],
    ['startsAt', '2207-01-15T09:30:00Z'],
    ['startsAt', 'tomorrow'],
    ['startsAt', '2030-01-15T09:30:00'],
    ['startsAt', '2030-02-30T09:30:00Z'],
    ['startsAt', '0000-01-01T00:00:00Z'],
  ])('answers 400 naming a bad %s, and books nothing (%#)', async (field, value) => {
    const before = await clinic.statuses();
    const { status, body } = await clinic.request('POST', '/appointments', { ...BOOKING, [field]: value });
    expect([status, body.message]).toEqual([400, [expect.stringMatching(`^${field}: `)]]);
    expect(await clinic.statuses()).toEqual(before);
  });

  it('answers 400 to a missing body, an unknown mode and a bad limit', async () => {
    const answers = [
      await clinic.request('POST', '/appointments'),
      await clinic.remind(await clinic.book(), 'soon'),
      await clinic.get('/appointments?limit=-1'),
    ];
    expect(answers.map(({ status, body }) => `${status} ${body.message}`)).toEqual([
      '400 expected JSON with patientName, patientPhone and startsAt',
      '400 mode: expected direct, retry or durable',
      '400 limit: expected a whole number',
    ]);
  });

  it.each([randomUUID(), '42'])('answers 404 to an unknown id (%#)', async (id) => {
    const answers = [clinic.get(`/appointments/${id}`), clinic.get(`/reminders/${id}`), clinic.remind({ id })];
    expect((await Promise.all(answers)).map(({ status }) => status)).toEqual([404, 404, 404]);
  });
});

describe('a reminder sent within the request', () => {
  it('gives up after one call in direct mode', async () => {
    provider.switchTo({ mode: 'down', times: 2 });
    expect((await clinic.remind(await clinic.book(), 'direct')).status).toBe(503);
    expect(provider.calls).toBe(1);
  });

  it('rides out two failures in retry mode, and logs each with its growing wait', async () => {
    const appointment = await clinic.book();
    const logged = clinic.process.log.length;
    provider.switchTo({ mode: 'down', times: 2 });

    const { status, body } = await clinic.remind(appointment, 'retry');

    expect([status, body]).toEqual([200, { reminderId: expect.any(String), status: 'sent' }]);
    expect(provider.calls).toBe(3);
    expect(provider.phones[appointment.phone]).toEqual([expect.stringContaining('15 Jan 2030')]);
    const waits = [...clinic.process.log.slice(logged).matchAll(/attempt \d .* retrying in ([\d.]+) ?(m?s)/g)];
    const [first, second] = waits.map(([, amount, unit]) => Number(amount) * (unit === 's' ? 1000 : 1));
    expect(waits).toHaveLength(2);
    expect(second).toBeGreaterThan(first!);
  });

  it('makes four calls in retry mode while the provider stays down', async () => {
    provider.switchTo({ mode: 'down' });
    expect((await clinic.remind(await clinic.book(), 'retry')).status).toBe(503);
    expect(provider.calls).toBe(4);
  });

  it.each(['direct', 'retry'])('answers 422 to a bad number in %s mode, sparing the breaker', async (mode) => {
    const failures = () => clinic.metric('resilience_circuit_breaker_calls_total', 'outcome="failure"');
    const before = await failures();
    const appointment = await clinic.book(BAD_NUMBER);

    expect((await clinic.remind(appointment, mode)).status).toBe(422);
    expect(provider.calls).toBe(1);
    expect(await failures()).toBe(before);
    expect(await clinic.statusOf(appointment)).toBe('failed');
  });

  it('texts once when a reply is lost after delivery', async () => {
    const appointment = await clinic.book();
    provider.switchTo({ mode: 'lost-reply', times: 1 });
    expect((await clinic.remind(appointment, 'retry')).status).toBe(200);
    expect(provider.calls).toBe(2);
    expect(provider.phones[appointment.phone]).toHaveLength(1);
  });

  it('waits as long as a rate-limited provider asks', async () => {
    const [first, second] = await clinic.bookMany(2);
    provider.switchTo({ mode: 'rate-limited', perSecond: 1 });
    const answers = await Promise.all([first, second].map((one) => clinic.remind(one, 'retry')));
    // Its own first wait, half a second, would have met a second 429.
    expect([answers.map(({ status }) => status), provider.calls <= 3]).toEqual([[200, 200], true]);
  });

  it('does not call the provider again once sent, in any mode', async () => {
    const appointment = await clinic.book();
    for (const mode of ['direct', 'direct', 'retry', 'durable']) {
      expect((await clinic.remind(appointment, mode)).body.status).toBe('sent');
    }
    expect(provider.calls).toBe(1);
  });

  it('answers other routes while the provider takes 30 s a call, and then gives those calls 503', async () => {
    const appointments = await clinic.bookMany(12);
    provider.switchTo({ mode: 'slow', delayMs: 30_000 });
    let answered = 0;
    const stuck = appointments.map((one) => clinic.remind(one, 'direct').finally(() => answered++));
    await eventually(() => provider.calls >= 10);

    const others = await Promise.all(['/appointments?limit=1', '/health/ready', '/'].map((path) => clinic.get(path)));

    expect(others.map(({ status }) => status)).toEqual([200, 200, 200]);
    expect({ answered, atTheProvider: provider.calls }).toEqual({ answered: 0, atTheProvider: 10 });
    expect((await Promise.all(stuck)).map(({ status }) => status)).toEqual(Array(12).fill(503));
  });
});

describe('a durable reminder', () => {
  it('is the default: 202 while the provider is down, and sent once it is back', async () => {
    const appointment = await clinic.book();
    provider.switchTo({ mode: 'down', times: 1 });
    const { status, body } = await clinic.remind(appointment);
    expect([status, body]).toEqual([202, { reminderId: expect.any(String), status: 'pending' }]);

    await eventually(async () => (await clinic.get(`/reminders/${body.reminderId}`)).body.status === 'sent');
    expect(provider.phones[appointment.phone]).toHaveLength(1);
  });

  it('makes one job and one text of twenty parallel requests, even if the provider ignores the key', async () => {
    const appointment = await clinic.book();
    const jobs = () => clinic.metric('resilience_jobs');
    const before = await jobs();
    provider.switchTo({ mode: 'up', honoursKey: false });

    const answers = await Promise.all(Array.from({ length: 20 }, () => clinic.remind(appointment)));

    expect(answers.map(({ status }) => status)).toEqual(Array(20).fill(202));
    await eventually(async () => (await clinic.statusOf(appointment)) === 'sent');
    await eventually(async () => expect(await jobs()).toBe(before + 1));
    expect(provider.calls).toBe(1);
  });

  it('fails at once on a bad number, and is tried again when asked for again', async () => {
    const appointment = await clinic.book(BAD_NUMBER);
    for (const calls of [1, 2]) {
      expect((await clinic.remind(appointment)).status).toBe(202);
      await eventually(async () => (await clinic.statusOf(appointment)) === 'failed');
      expect(provider.calls).toBe(calls);
    }
  });
});

describe('readiness', () => {
  it('has waited for the embedded store and the migrations', async () => {
    const { pools } = (await clinic.get('/health/ready')).body.details.warmup;
    expect(pools).toEqual({ embedded: { warm: true }, migrations: { warm: true } });
  });
});

describeWith('promtool', '/metrics', () => {
  it('has the headline series, and passes promtool', async () => {
    const { body } = await clinic.get('/metrics');
    for (const name of [
      'resilience_retry_attempts_total',
      'resilience_circuit_breaker_state',
      'db_warmup_duration_seconds_count',
    ]) {
      expect(body).toMatch(new RegExp(`^${name}\\{.*service="clinic"`, 'm'));
    }
    const { status, stderr } = spawnSync('promtool', ['check', 'metrics'], { input: body, encoding: 'utf8' });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  });
});

describe('a start that cannot work', () => {
  async function failedStart(env) {
    const run = (await Clinic.create(provider, env)).launch();
    expect((await run.exited).code).toBe(1);
    return run.log;
  }

  it('refuses a second clinic on the same data folder, and leaves the first unharmed', async () => {
    const { DATA_DIR } = clinic.env;
    expect(await failedStart({ DATA_DIR })).toMatch(new RegExp(`${DATA_DIR}.*another process is using it`));
    expect((await clinic.remind(await clinic.book(), 'direct')).status).toBe(200);
  });

  it('names SMS_BASE_URL when it is not set', async () => {
    expect(await failedStart({ SMS_BASE_URL: undefined })).toContain('SMS_BASE_URL');
  });

  it.each(['CLINIC_COUNTRY', 'CLINIC_TIME_ZONE', 'SMS_TAKES_KEY'])('names %s when it is wrong', async (variable) => {
    const env = { [variable]: 'Britain', DATABASE_URL: 'postgres://127.0.0.1:1/clinic' };
    expect(await failedStart(env)).toMatch(new RegExp(`${variable}: expected|Check ${variable}`));
  });

  it('does not take an empty DATABASE_URL to mean the embedded store', async () => {
    expect(await failedStart({ DATABASE_URL: '' })).toContain('resilience.jobs.url');
  });
});

describe('a provider other than the simulator', () => {
  let other;
  let answer;
  let request;
  beforeAll(async () => {
    const server = createServer((incoming, response) => {
      request = incoming;
      response.writeHead(answer).end();
    });
    await clinic.process.end('SIGTERM');
    other = await startClinic({ url: `${await listen(server)}/v1` }, { DATA_DIR: clinic.env.DATA_DIR });
  });

  it("gets the reminder's id as the idempotency key, below its base URL", async () => {
    answer = 202;
    const { body } = await other.remind(await other.book(), 'direct');
    expect([request.url, request.headers['idempotency-key']]).toEqual(['/v1/messages', body.reminderId]);
  });

  it.each([
    [401, 503],
    [403, 503],
    [408, 503],
    [409, 503],
    [429, 503],
    [500, 503],
    [404, 422],
  ])('has its %i turned into %i', async (status, expected) => {
    answer = status;
    expect((await other.remind(await other.book(), 'direct')).status).toBe(expected);
  });

  it('has a refused credential counted against the breaker', async () => {
    const failures = () => other.metric('resilience_circuit_breaker_calls_total', 'outcome="failure"');
    const before = await failures();
    answer = 401;
    await other.remind(await other.book(), 'direct');
    expect(await failures()).toBe(before + 1);
  });

  it('has no fault switch', async () => {
    expect((await other.request('PUT', '/front-desk/simulator', { mode: 'down' })).status).toBe(404);
  });
});
