import { execFileSync } from 'node:child_process';
import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it, jest } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, LONG_TEST_MS, startPostgres } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

// The page is the same on either store, and PostgreSQL's is the quicker to restart.
describeWith('chromium', 'the front desk', () => describeWith('postgres', 'on PostgreSQL', describeFrontDesk));

const BAD_NUMBER = '+15550000000';
const inHours = (hours) => new Date(Date.now() + hours * 3_600_000).toISOString();

function describeFrontDesk() {
  let provider;
  let clinic;
  let browser: Browser;
  let page: Page;
  let hosts: Set<string>;
  let pageErrors: Error[];

  beforeAll(async () => {
    provider = await startProvider();
    [clinic, browser] = await Promise.all([
      startClinic(provider, {
        DATABASE_URL: (await startPostgres()).url,
        SMS_SIMULATOR: 'true',
        REMINDER_RETRIES: '1',
        CLINIC_TIME_ZONE: 'Europe/London',
        // It opens after 20 failures in a row, whatever the other tests have done.
        RESILIENCE_CIRCUIT_BREAKER_INSTANCES_SMS_SLIDING_WINDOW_TYPE: 'COUNT_BASED',
        RESILIENCE_CIRCUIT_BREAKER_INSTANCES_SMS_SLIDING_WINDOW_SIZE: '20',
        RESILIENCE_CIRCUIT_BREAKER_INSTANCES_SMS_FAILURE_RATE_THRESHOLD: '100',
      }),
      chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-gpu', '--disable-quic'] }),
    ]);
  });
  beforeEach(async () => {
    provider.switchTo({ mode: 'up' });
    [hosts, pageErrors] = [new Set(), []];
    page = await browser.newPage({ timezoneId: 'America/Los_Angeles', hasTouch: true });
    page.on('request', (request) => hosts.add(new URL(request.url()).origin));
    page.on('pageerror', (error) => pageErrors.push(error));
    await page.goto(clinic.url);
    await expectText(page.locator('#locale'), 'All times are Europe/London time.');
  });
  afterEach(async () => {
    await page.close();
    expect(pageErrors).toEqual([]);
  });
  afterAll(async () => {
    await browser?.close();
    await tearDown();
  });

  async function fillIn(name, phone, { startsAt = '2030-07-15T09:30', remind = 'Only when asked' } = {}) {
    await page.getByLabel('Patient').fill(name);
    await page.getByLabel('Phone').fill(phone);
    await page.getByLabel('Starts').fill(startsAt);
    await page.getByLabel('Remind').selectOption({ label: remind });
  }
  const rowOf = (text) => page.getByRole('row').filter({ hasText: text });
  async function book(name, phone, options?) {
    await fillIn(name, phone, options);
    await page.getByRole('button', { name: 'Book' }).click();
    await expectText(page.locator('#booked'), name);
    return rowOf(name);
  }
  const expectText = (locator, text) => eventually(async () => expect(await locator.innerText()).toContain(text));
  async function switchFault(mode) {
    await page.getByLabel('Fault').selectOption(mode);
    await eventually(() => provider.fault.mode === mode);
  }

  const entryOf = (name) => page.locator('#call-list > *').filter({ hasText: name });
  const press = (scope, name) => scope.getByRole('button', { name, exact: true }).click();
  async function refused(patientName, fields = {}) {
    const appointment = await clinic.book({ patientName, patientPhone: BAD_NUMBER, ...fields });
    await clinic.remind(appointment, 'direct');
    return appointment;
  }
  function countPosts() {
    const posts: string[] = [];
    page.on('request', (request) => request.method() === 'POST' && posts.push(request.url()));
    return posts;
  }
  async function centreOf(locator) {
    const { x, y, width, height } = await locator.boundingBox();
    return [x + width / 2, y + height / 2] as const;
  }

  /** The second tap lands where the first did, as soon as the button has gone. By the page's clock, that takes a second. */
  async function doubleTap(button) {
    const point = await centreOf(button);
    const element = await button.elementHandle();
    await page.evaluate(`{
      const send = fetch;
      performance.now = () => 0;
      window.fetch = (path, init) => {
        if (init.method !== 'GET') performance.now = () => 1000;
        return send(path, init);
      };
    }`);
    await page.touchscreen.tap(...point);
    await element.waitForElementState('hidden');
    await page.touchscreen.tap(...point);
  }

  describe('the call list', () => {
    it('says that it is empty', () => expectText(page.locator('aside'), 'Nobody needs a call.'));

    it('is on a phone’s first screen, with the reason, a number to tap and a link to a row on a later page', async () => {
      await refused('Patient Listed');
      await clinic.bookMany(20);
      await page.setViewportSize({ width: 375, height: 667 });
      await page.reload();
      const entry = entryOf('Patient Listed');
      await expectText(entry, 'cannot text this number');

      const number = entry.getByRole('link', { name: BAD_NUMBER });
      expect(await number.getAttribute('href')).toBe(`tel:${BAD_NUMBER}`);
      expect((await centreOf(number))[1]).toBeLessThan(667);
      expect(await rowOf('Patient Listed').count()).toBe(0);

      await entry.getByRole('link', { name: 'Patient Listed' }).tap();
      await eventually(async () => expect((await centreOf(rowOf('Patient Listed')))[1]).toBeLessThan(667));
      await press(page, 'Show all');
      await expectText(page.locator('#page'), 'Page 1');
    });

    it('marks one patient as phoned on a double tap, which lasts and which a second desk sees', async () => {
      await refused('Patient Phoned', { startsAt: inHours(1) });
      await refused('Patient Next', { startsAt: inHours(2) });
      const otherDesk = await browser.newPage();
      await otherDesk.goto(clinic.url);
      await expectText(otherDesk.locator('#call-list'), 'Patient Phoned');
      await entryOf('Patient Next').waitFor();
      const posts = countPosts();

      await doubleTap(entryOf('Patient Phoned').getByRole('button', { name: 'Phoned' }));

      await otherDesk.locator('#call-list').getByText('Patient Phoned').waitFor({ state: 'detached' });
      await otherDesk.close();
      await page.reload();
      await expectText(rowOf('Patient Phoned'), 'Phoned on');
      await entryOf('Patient Next').waitFor();
      expect(posts).toHaveLength(1);
    });
  });

  it.each([
    ['Direct', '+15550200001', '200'],
    ['Retry', '+15550200002', '200'],
    ['Durable', '+15550200003', '202'],
  ])('books, sends with %s, and shows the status and the phone', async (mode, phone, answer) => {
    const row = await book(`Patient ${mode}`, phone);
    await expectText(row, 'Not asked');
    await row.getByRole('button', { name: mode }).click();

    await expectText(row.locator('output'), answer);
    await expectText(row, 'Sent');
    await expectText(page.locator('#phones'), `${phone}\nPatient ${mode}, your appointment`);
    expect([...hosts]).toEqual([clinic.url]);
  });

  it('says what is wrong with a booking beside its field, and keeps what was typed', async () => {
    await fillIn('Patient 4', 'call me', { startsAt: '2020-01-15T09:30' });
    await page.getByRole('button', { name: 'Book' }).click();

    await expectText(page.locator('#phone-error'), 'That is not a phone number.');
    await expectText(page.locator('#time-error'), 'That time has passed.');
    expect(await page.getByLabel('Phone').inputValue()).toBe('call me');
  });

  it("books once on a double click, in the clinic's zone, with a reminder 24 h ahead, and empties the form", async () => {
    await page.getByLabel('Patient').fill('Patient Twice');
    await page.getByLabel('Phone').fill('020 7946 0958');
    await page.getByLabel('Starts').fill('2030-07-15T09:30');
    await page.getByRole('button', { name: 'Book' }).dblclick();

    await expectText(rowOf('Patient Twice'), '+442079460958 · 15 Jul 2030, 09:30');
    await expectText(rowOf('Patient Twice'), 'It goes out on 14 Jul 2030, 09:30.');
    expect((await clinic.get('/appointments?search=Twice')).body).toMatchObject([
      { startsAt: '2030-07-15T08:30:00.000Z' },
    ]);
    expect([await page.getByLabel('Phone').inputValue(), await page.locator('#name-error').innerText()]).toEqual([
      '',
      '',
    ]);
  });

  it('books once when Book is pressed again after a lost reply', async () => {
    await page.route('**/appointments', (route) => route.fetch().then(() => route.abort()), { times: 1 });
    await fillIn('Patient Lost', '+15550200009');
    await press(page, 'Book');
    await expectText(page.locator('#booking-error'), 'The clinic does not answer.');

    await page.getByLabel('Phone').press('Enter');

    await expectText(page.locator('#booked'), 'Booked Patient Lost');
    expect((await clinic.get('/appointments?search=Lost')).body).toHaveLength(1);
  });

  it('says to look before booking again when a booking failed halfway, and then books', async () => {
    const psql = (sql) => execFileSync(findProgram('psql')!, ['--no-psqlrc', '-c', sql, clinic.env.DATABASE_URL]);
    psql(`ALTER TABLE appointments ADD CONSTRAINT fault CHECK (patient_name <> 'Patient Halfway')`);
    await fillIn('Patient Halfway', '+15550200010');
    await press(page, 'Book');
    await expectText(page.locator('#booking-error'), 'Internal server error');
    psql('ALTER TABLE appointments DROP CONSTRAINT fault');

    await page.getByLabel('Phone').press('Enter');
    await expectText(page.locator('#booking-error'), 'Look for it in the list');
    await page.getByLabel('Patient').press('End');
    await page.keyboard.press('Enter');

    await expectText(page.locator('#booked'), 'Booked Patient Halfway');
  });

  it('says after a reload why a number was refused, and lets it be corrected and cancelled by keyboard alone', async () => {
    const { keyboard } = page;
    async function tabTo(target) {
      const isFocused = () => target.evaluate((element) => element === element.ownerDocument.activeElement);
      for (let presses = 0; presses < 40 && !(await isFocused()); presses++) await keyboard.press('Tab');
      expect(await isFocused()).toBe(true);
    }
    const row = rowOf('Patient Keys');
    const enter = (name) => tabTo(row.getByRole('button', { name })).then(() => keyboard.press('Enter'));

    await tabTo(page.getByLabel('Patient'));
    await keyboard.type('Patient Keys');
    await keyboard.press('Tab');
    await keyboard.type('+15550000000\n');
    await row.waitFor();
    await enter('Direct');
    await expectText(row.locator('output'), '422');
    await page.reload();
    await expectText(row, 'cannot text this number');

    await enter('Change');
    await tabTo(page.getByLabel('Number', { exact: true }));
    await keyboard.type('07700 900456\n');
    await expectText(row, '+447700900456');
    await enter('Durable');
    await eventually(() => provider.phones['+447700900456']?.length === 1);

    page.once('dialog', (question) => void question.accept());
    await row.getByRole('button', { name: 'Change' }).focus();
    await enter('Cancel');
    await expectText(row, 'Cancelled');
  });

  it("searches and pages, and fits a phone's width", async () => {
    await clinic.book({ patientName: `Oldest ${'x'.repeat(150)}` });
    await clinic.bookMany(20);
    await page.setViewportSize({ width: 340, height: 700 });
    await page.reload();
    await expectText(page.locator('#page'), 'Page 1');
    expect(await rowOf('Oldest').count()).toBe(0);

    await page.getByRole('button', { name: 'Older' }).click();
    await rowOf('Oldest').waitFor();
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(340);

    await page.getByLabel('Search').fill('nobody');
    await expectText(page.locator('#page'), 'No appointments found.');
    await page.getByLabel('Search').fill('oldest');
    await eventually(async () => (await page.locator('#appointments tr').count()) === 1);
  });

  describe('a second press', () => {
    it('on Save does not reach what lay under the dialog', async () => {
      await clinic.book({ patientName: 'Patient Saved' });
      await page.setViewportSize({ width: 375, height: 667 });
      await press(rowOf('Patient Saved'), 'Change');
      await page.getByLabel('Name', { exact: true }).fill('Patient Renamed');
      await page.evaluate(`document.querySelector('main').onclick = () => (document.title = 'reached')`);

      await doubleTap(page.getByRole('button', { name: 'Save' }));

      await rowOf('Patient Renamed').waitFor();
      expect(await page.title()).toBe('Clinic front desk');
    });

    it('on Direct sends no second request, even when the first has been answered', async () => {
      await clinic.book({ patientName: 'Patient Clicked', patientPhone: BAD_NUMBER });
      const row = rowOf('Patient Clicked');
      const posts = countPosts();
      // The page's clock stands still, so that a slow machine does not turn the two clicks into single ones.
      await page.evaluate('performance.now = () => 0');
      await press(row, 'Direct');
      await expectText(row.locator('output'), '422');

      await press(row, 'Direct');

      await page.waitForResponse('**/call-list');
      expect(posts).toHaveLength(1);
    });

    it('of Enter leaves the booking’s confirmation, however late it comes', async () => {
      await fillIn('Patient Entered', '+15550200008');
      await page.getByLabel('Phone').press('Enter');
      await rowOf('Patient Entered').waitFor();
      const posts = countPosts();

      await page.evaluate('performance.now = () => 1e9');
      await page.keyboard.press('Enter');

      await page.waitForResponse('**/call-list');
      expect([posts, await page.locator('#booked').innerText()]).toEqual([[], expect.stringContaining('Booked')]);
    });
  });

  describe('a row', () => {
    it('says Sending on another desk for as long as Retry tries', async () => {
      const appointment = await clinic.book({ patientName: 'Patient Retried' });
      await rowOf('Patient Retried').waitFor();
      await page.evaluate(`window.seen = new Set();
        const badge = document.querySelector('#appointments .badge');
        new MutationObserver(() => seen.add(badge.textContent)).observe(badge, { childList: true })`);
      provider.switchTo({ mode: 'down', times: 3 });

      await clinic.remind(appointment, 'retry');

      await expectText(rowOf('Patient Retried'), 'Sent');
      expect(await page.evaluate('[...seen]')).toEqual(['Sending', 'Sent']);
    });

    it('does not say Scheduled of a number that was refused', async () => {
      await refused('Patient Refused', { remindBefore: '24h' });
      await expectText(rowOf('Patient Refused').locator('.badge'), 'Gave up');
    });

    it('drops a request’s error once the text is sent', async () => {
      const appointment = await clinic.book({ patientName: 'Patient Later' });
      const row = rowOf('Patient Later');
      provider.switchTo({ mode: 'down', times: 1 });
      await press(row, 'Direct');
      await expectText(row, 'direct: 503');

      await clinic.remind(appointment);

      await expectText(row, 'Sent');
      expect(await row.innerText()).not.toContain('503');
    });

    it('says to tell a patient who was texted before a move, after a cancellation', async () => {
      const { id } = await clinic.book({ patientName: 'Patient Told', remindBefore: '24h' });
      await clinic.remind({ id }, 'direct');
      await clinic.request('PATCH', `/appointments/${id}`, { startsAt: inHours(200), patientPhone: BAD_NUMBER });
      await clinic.request('POST', `/appointments/${id}/cancel`);
      await expectText(rowOf('Patient Told'), 'Let them know.');
    });
  });

  it('says what is wrong with a time, and with the other fields too', async () => {
    for (const [startsAt, mistake] of [
      ['', 'Enter a full date and time.'],
      ['0027-07-15T09:30', 'Check the year, and write it with four digits.'],
      ['2207-07-15T09:30', 'more than 10 years ahead'],
      ['2030-03-31T01:30', 'The clocks go forward'],
    ]) {
      await fillIn('', 'call me', { startsAt });
      await page.getByLabel('Phone').press('Enter');

      await expectText(page.locator('#time-error'), mistake);
      await expectText(page.locator('#name-error'), 'Enter the patient’s name');
      await expectText(page.locator('#phone-error'), 'That is not a phone number.');
    }
  });

  it('shows markup in a name as text, in the list and on the phone', async () => {
    const name = '<script>document.title = "ran"</script><b id="injected">';
    const row = await book(name, '+15550200005');
    await row.getByRole('button', { name: 'Direct' }).click();

    await expectText(row, name);
    await expectText(page.locator('#phones'), name);
    expect([await page.title(), await page.locator('#injected').count()]).toEqual(['Clinic front desk', 0]);
  });

  it('shows an exhausted reminder as failed; requeued from the dashboard, it is sent once', async () => {
    const phone = '+15550200006';
    await page.getByLabel('Honours the idempotency key').uncheck();
    await switchFault('down');
    const row = await book('Patient Exhausted', phone);
    await row.getByRole('button', { name: 'Durable' }).click();
    await expectText(row, 'Gave up');
    // The status is the store's, so a crash changes nothing.
    await clinic.crashAndRestart();
    await expectText(row, 'The SMS provider was down. Nothing will try again by itself.');

    // The first attempt after the requeue fails too: the job must have its retry back.
    provider.switchTo({ mode: 'down', times: 1, honoursKey: false });
    await page.getByRole('link', { name: 'Jobs dashboard' }).click();
    await page.getByRole('link', { name: /^\d+ failed in/ }).click();
    await page.getByRole('button', { name: 'Requeue all that match' }).click();
    await page.getByRole('button', { name: /^Requeue \d+ job/ }).click();
    await expectText(page.locator('body'), 'Requeued');

    await page.goto(clinic.url);
    await expectText(row, 'Sent');
    expect(provider.phones[phone]).toHaveLength(1);
  });

  it('shows the breaker opening, what that means, and when it will try again', async () => {
    await expectText(page.locator('#breaker'), 'closed');
    await switchFault('down');
    const row = await book('Patient Breaker', '+15550200007');
    const [{ id }] = (await clinic.get('/appointments?limit=1')).body;
    for (let call = 0; call < 20; call++) await clinic.remind({ id }, 'direct');
    await row.getByRole('button', { name: 'Direct' }).click();

    await expectText(row.locator('output'), '503');
    await eventually(async () => expect(await page.locator('#breaker').innerText()).toBe('open'));
    expect(await page.locator('#breaker-meaning').innerText()).toMatch(
      /none goes to the provider.* tries again in \d+ s/,
    );
  });

  it('has no fault switch without the simulator', async () => {
    await clinic.process.end('SIGTERM');
    await expectText(page.locator('#trouble'), 'The clinic does not answer.');
    delete clinic.env.SMS_SIMULATOR;
    await clinic.start();

    await Promise.all([page.waitForResponse('**/front-desk/simulator'), page.reload()]);
    await expectText(page.locator('#appointments'), 'Patient Breaker');
    expect(await page.getByLabel('Fault').isVisible()).toBe(false);
  });
}
