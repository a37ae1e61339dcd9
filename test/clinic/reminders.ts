import { afterAll, afterEach, beforeAll, expect, it } from '@jest/globals';
import { startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { eventually } from '../support/servers.mjs';

const HOUR = 3_600_000;
const fromNow = (ms) => new Date(Date.now() + ms).toISOString();

/** A zone in which it is now about noon, so that the next hours are today. */
const offset = 12 - new Date().getUTCHours();
const NOON_ZONE = `Etc/GMT${offset > 0 ? '-' : '+'}${Math.abs(offset)}`;

/** How a reminder follows its appointment, on either store. */
export function describeReminders(storeSettings: () => Promise<object>) {
  let provider;
  let clinic;
  beforeAll(async () => {
    provider = await startProvider();
    clinic = await startClinic(provider, {
      ...(await storeSettings()),
      CLINIC_TIME_ZONE: NOON_ZONE,
      RESILIENCE_CIRCUIT_BREAKER_INSTANCES_SMS_MINIMUM_NUMBER_OF_CALLS: '1000',
      RESILIENCE_JOBS_INSTANCES_REMINDER_SERVICE_SEND_REMINDER_DELAY: '300ms',
      RESILIENCE_JOBS_INSTANCES_REMINDER_SERVICE_SEND_REMINDER_MULTIPLIER: '1',
      RESILIENCE_JOBS_RECURRING_CALL_LIST_EVERY: '500ms',
      REMINDER_RETRIES: '100',
    });
  }, 180_000);
  afterEach(() => provider.switchTo({ mode: 'up' }));
  afterAll(tearDown);

  const view = async ({ id }) => (await clinic.get(`/appointments/${id}`)).body;
  const change = ({ id }, fields) => clinic.request('PATCH', `/appointments/${id}`, fields);
  const cancel = ({ id }) => clinic.request('POST', `/appointments/${id}/cancel`);
  const becomes = (one, reminder) => eventually(async () => expect((await view(one)).reminder).toMatchObject(reminder));
  const textsOf = ({ phone }) => provider.phones[phone] ?? [];
  const callFor = async ({ id }) => (await clinic.get('/call-list')).body.find((call) => call.id === id);
  const isListed = (one, call) => eventually(async () => expect(await callFor(one)).toMatchObject(call));
  const unfinishedJobs = async () =>
    (await clinic.metric('resilience_jobs', 'waiting')) +
    (await clinic.metric('resilience_jobs', 'delayed')) +
    (await clinic.metric('resilience_jobs', 'running'));
  const allJobsEnd = () => eventually(async () => (await unfinishedJobs()) === 0);

  it('sends a reminder at its time before the appointment, at once if that has passed, and never unasked', async () => {
    const unasked = await clinic.book();
    const startsAt = fromNow(24 * HOUR + 2000);
    const ahead = await clinic.book({ startsAt, remindBefore: '24h' });
    const sendAt = new Date(Date.parse(startsAt) - 24 * HOUR).toISOString();
    expect((await view(ahead)).reminder).toMatchObject({ progress: 'scheduled', sendAt });

    await becomes(await clinic.book({ startsAt: fromNow(HOUR), remindBefore: '24h' }), { progress: 'sent' });
    await becomes(ahead, { progress: 'sent' });

    expect(Date.now()).toBeGreaterThanOrEqual(Date.parse(sendAt));
    const time = new Date(startsAt).toLocaleString('en-GB', {
      dateStyle: 'medium',
      timeStyle: 'short',
      timeZone: NOON_ZONE,
    });
    expect(textsOf(ahead)).toEqual([expect.stringContaining(`is on ${time} (${NOON_ZONE} time).`)]);
    expect([(await view(unasked)).reminder.progress, textsOf(unasked)]).toEqual(['not-asked', []]);
  });

  it('sends a scheduled reminder now when asked, and not again at its time', async () => {
    const appointment = await clinic.book({ remindBefore: '24h' });
    await clinic.remind(appointment);
    await becomes(appointment, { progress: 'sent' });
    await allJobsEnd();
    expect(textsOf(appointment)).toHaveLength(1);
  });

  it('sends one text for each time that an appointment is set to, and none for a corrected name', async () => {
    const appointment = await clinic.book({ remindBefore: '24h' });
    await change(appointment, { startsAt: fromNow(HOUR) });
    await becomes(appointment, { progress: 'sent' });

    expect((await change(appointment, { patientName: 'Patient B' })).body.reminder.progress).toBe('sent');
    await change(appointment, { startsAt: fromNow(2 * HOUR) });
    await allJobsEnd();

    expect(textsOf(appointment)).toEqual([
      expect.stringContaining('has moved to'),
      expect.stringContaining('Patient B'),
    ]);
  });

  it('keeps why a number was refused, and reaches the patient once it is corrected', async () => {
    const appointment = await clinic.book({ patientPhone: '+15550000000', remindBefore: '24h' });
    await clinic.remind(appointment, 'direct');
    expect(await view(appointment)).toMatchObject({ status: 'failed', reminder: { problem: 'number-refused' } });

    await change(appointment, { patientPhone: '07700 900123' });

    await becomes(appointment, { progress: 'sent', problem: null });
    expect(provider.phones['+447700900123']).toHaveLength(1);
  });

  it('tells apart what became of each way to send in an outage, and a lost reply', async () => {
    const [direct, durable, lost] = await clinic.bookMany(3);
    provider.switchTo({ mode: 'lost-reply' });
    await clinic.remind(lost, 'direct');
    provider.switchTo({ mode: 'down' });
    await clinic.remind(direct, 'direct');
    await clinic.remind(durable);

    await becomes(lost, { progress: 'gave-up', problem: 'no-reply', mayHaveArrived: true });
    await becomes(direct, { progress: 'gave-up', problem: 'provider-down', mayHaveArrived: false });
    await becomes(durable, { progress: 'waiting', problem: 'provider-down', mayHaveArrived: false });
    expect((await cancel(durable)).body.reminder.progress).toBe('cancelled');
  });

  it('sends nothing after an outage for what was cancelled or is over, and only the new time for what moved', async () => {
    provider.switchTo({ mode: 'down' });
    const book = (inMs) => clinic.book({ startsAt: fromNow(inMs), remindBefore: '24h' });
    const [over, cancelled, moved] = [await book(2000), await book(HOUR), await book(HOUR)];
    await becomes(moved, { progress: 'waiting' });
    await cancel(cancelled);
    await change(moved, { startsAt: fromNow(3 * HOUR) });
    await becomes(over, { progress: 'too-late' });

    provider.switchTo({ mode: 'up' });
    await allJobsEnd();

    expect([over, cancelled, moved].map(textsOf)).toEqual([[], [], [expect.stringContaining('has moved to')]]);
    const answers = [await clinic.remind(over, 'direct'), await clinic.remind(cancelled), await change(cancelled, {})];
    expect(answers.map(({ status }) => status)).toEqual([409, 409, 409]);
  });

  it('follows a move that races with the send: the new time is texted once, the old one at most once', async () => {
    provider.switchTo({ mode: 'slow', delayMs: 40, honoursKey: false });
    const raced = await Promise.all(
      Array.from({ length: 20 }, async (_, n) => {
        const appointment = await clinic.book({ startsAt: fromNow(HOUR), remindBefore: '24h' });
        await new Promise((resolve) => setTimeout(resolve, 15 * n));
        expect((await change(appointment, { startsAt: fromNow(2 * HOUR) })).status).toBe(200);
        return appointment;
      }),
    );
    await allJobsEnd();

    for (const appointment of raced) {
      const count = (words) => textsOf(appointment).filter((text) => text.includes(words)).length;
      expect([count('has moved to'), count('is on') <= 1, (await view(appointment)).status]).toEqual([1, true, 'sent']);
    }
  });

  it('texts a new time at once to a patient who has the old one, and in its time to one who has not', async () => {
    const told = await clinic.book({ startsAt: fromNow(20 * HOUR), remindBefore: '24h' });
    const untold = await clinic.book({ remindBefore: '24h' });
    await becomes(told, { progress: 'sent' });

    for (const one of [told, untold]) await change(one, { startsAt: fromNow(200 * HOUR) });

    await becomes(told, { progress: 'sent', mayBeOutOfOrder: false });
    expect(textsOf(told)).toEqual([expect.stringContaining('is on'), expect.stringContaining('has moved to')]);
    expect((await view(untold)).reminder.progress).toBe('scheduled');
    expect((await cancel(untold)).body.reminder.wasTold).toBe(false);
  });

  it('lists a patient whose old time may have arrived after the new one', async () => {
    provider.switchTo({ mode: 'slow', delayMs: 1500, times: 1 });
    const calls = provider.calls;
    const appointment = await clinic.book({ startsAt: fromNow(HOUR), remindBefore: '24h' });
    await eventually(() => provider.calls > calls);

    await change(appointment, { startsAt: fromNow(2 * HOUR) });
    await allJobsEnd();

    expect(textsOf(appointment)).toEqual([expect.stringContaining('has moved to'), expect.stringContaining('is on')]);
    expect(await callFor(appointment)).toMatchObject({ reason: 'out-of-order', mayHoldOldTime: true });
  });

  it('lists a patient from the first failed try, whatever the day, until the text is sent', async () => {
    provider.switchTo({ mode: 'down' });
    const appointment = await clinic.book();
    await clinic.remind(appointment);
    await isListed(appointment, { reason: 'provider-down', patientPhone: appointment.phone });

    provider.switchTo({ mode: 'up' });
    await becomes(appointment, { progress: 'sent' });
    expect(await callFor(appointment)).toBeUndefined();
  });

  it('takes a patient off the list once phoned, but not for a time that has changed since', async () => {
    const appointment = await clinic.book({ patientPhone: '+15550000000' });
    await clinic.remind(appointment, 'direct');
    const { reminderId } = await callFor(appointment);
    const phoned = () => clinic.request('POST', `/reminders/${reminderId}/phoned`);

    expect((await phoned()).status).toBe(200);
    expect(await callFor(appointment)).toBeUndefined();

    await change(appointment, { startsAt: fromNow(200 * HOUR) });
    expect((await phoned()).status).toBe(404);
    await isListed(appointment, { reason: 'number-refused', mayHoldOldTime: true });
  });

  it('books once for one idempotency key, and refuses that key for another booking', async () => {
    const booking = { patientName: 'Patient K', patientPhone: '+15550300001', startsAt: fromNow(HOUR) };
    const post = (body) => clinic.request('POST', '/appointments', body, { 'idempotency-key': 'k1' });

    const answers = await Promise.all([booking, booking, booking].map(post));

    const { body: booked } = await clinic.get('/appointments?search=5550300001');
    expect(booked).toHaveLength(1);
    for (const { status } of answers) expect([201, 409]).toContain(status);
    expect(await post(booking)).toMatchObject({ status: 201, body: { id: booked[0].id } });
    expect((await post({ ...booking, patientName: 'Patient L' })).status).toBe(422);
  });

  it('finds appointments by words of the name or by the number as typed, a page at a time', async () => {
    const names = ['Case 100% One', 'Case Two', 'Case Three'];
    for (const patientName of names) await clinic.book({ patientName, patientPhone: '020 7946 0111' });
    const list = async (query) => (await clinic.get(`/appointments?${new URLSearchParams(query).toString()}`)).body;
    const found = async (query) => (await list(query)).map(({ patientName }) => patientName);

    expect(await found({ search: 'two CASE' })).toEqual(['Case Two']);
    expect(await found({ search: '%' })).toEqual(['Case 100% One']);
    const firstPage = await list({ search: '020 7946 0111', limit: '2' });
    expect(await found({ search: 'case', after: firstPage[1].id })).toEqual(['Case 100% One']);
  });

  it.each([
    ['Zoë O’Brien', '07700 900201', ['zoe', "O'Brien", 'obrien ZOË', '077', '0044 77', '+4477', '\u202a07700 900201']],
    ["Łukasz Núñez-D'Arcy", '020 7946 0222', ['nunez', 'lukasz d’arcy', 'Nu\u0301n\u0303ez–darcy', '020', '60222']],
  ])('finds %s as people type', async (patientName, patientPhone, searches) => {
    const { id } = await clinic.book({ patientName, patientPhone });
    await clinic.book();
    for (const search of searches) {
      const { body } = await clinic.get(`/appointments?limit=1&search=${encodeURIComponent(search)}`);
      expect([search, body[0]?.id]).toEqual([search, id]);
    }
  });

  it("lists today's patients whose reminder nobody has asked for, until they are reached", async () => {
    const today = { startsAt: fromNow(4 * HOUR) };
    const [reached, cancelled] = [await clinic.book(today), await clinic.book(today)];
    await clinic.remind(reached, 'direct');
    await cancel(cancelled);
    const others = [
      await clinic.book({ ...today, remindBefore: '1h' }),
      await clinic.book({ startsAt: fromNow(13 * HOUR) }),
    ];
    const unreached = await clinic.book(today);
    const listed = async () => (await clinic.get('/call-list')).body.map(({ id }) => id);

    await eventually(async () => (await listed()).includes(unreached.id));
    for (const { id } of [reached, cancelled, ...others]) expect(await listed()).not.toContain(id);

    await clinic.remind(unreached, 'direct');
    expect(await listed()).not.toContain(unreached.id);
  });
}
