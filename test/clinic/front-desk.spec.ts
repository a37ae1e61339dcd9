import { afterAll, afterEach, beforeAll, beforeEach, describe, expect, it } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, startPostgres } from '../support/servers.mjs';

describeWith('chromium', 'the front desk', () => {
  describe('on the embedded store', () => {
    describeFrontDesk(async () => ({}));
  });
  describeWith('postgres', 'on PostgreSQL', () =>
    describeFrontDesk(async () => ({ DATABASE_URL: (await startPostgres()).url }), { withRestarts: true }),
  );
});

function describeFrontDesk(storeSettings, { withRestarts = false } = {}) {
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
        ...(await storeSettings()),
        SMS_SIMULATOR: 'true',
        REMINDER_RETRIES: '1',
        CLINIC_TIME_ZONE: 'Europe/London',
      }),
      chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-gpu', '--disable-quic'] }),
    ]);
  }, 180_000);
  beforeEach(async () => {
    provider.switchTo({ mode: 'up' });
    [hosts, pageErrors] = [new Set(), []];
    page = await browser.newPage({ timezoneId: 'America/Los_Angeles' });
    page.on('request', (request) => hosts.add(new URL(request.url()).origin));
    page.on('pageerror', (error) => pageErrors.push(error));
    await page.goto(clinic.url);
    await shows(page.locator('#locale'), 'All times are Europe/London time.');
  });
  afterEach(() => page.close());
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
    await shows(page.locator('#booked'), name);
    return rowOf(name);
  }
  const shows = (locator, text) => eventually(async () => expect(await locator.innerText()).toContain(text));
  async function switchFault(mode) {
    await page.getByLabel('Fault').selectOption(mode);
    await eventually(() => provider.fault.mode === mode);
  }

  it.each([
    ['Direct', '+15550200001', '200'],
    ['Retry', '+15550200002', '200'],
    ['Durable', '+15550200003', '202'],
  ])('books, sends with %s, and shows the status and the phone', async (mode, phone, answer) => {
    const row = await book(`Patient ${mode}`, phone);
    await shows(row, 'Not asked');
    await row.getByRole('button', { name: mode }).click();

    await shows(row.locator('output'), answer);
    await shows(row, 'Sent');
    await shows(page.locator('#phones'), `${phone}\nPatient ${mode}, your appointment`);
    expect([[...hosts], pageErrors]).toEqual([[clinic.url], []]);
  });

  it('says what is wrong with a booking beside its field, and keeps what was typed', async () => {
    await fillIn('Patient 4', 'call me', { startsAt: '2020-01-15T09:30' });
    await page.getByRole('button', { name: 'Book' }).click();

    await shows(page.locator('#phone-error'), 'That is not a phone number.');
    await shows(page.locator('#time-error'), 'That time has passed.');
    expect(await page.getByLabel('Phone').inputValue()).toBe('call me');
  });

  it("books once on a double click, in the clinic's zone, with a reminder 24 h ahead, and empties the form", async () => {
    await page.getByLabel('Patient').fill('Patient Twice');
    await page.getByLabel('Phone').fill('020 7946 0958');
    await page.getByLabel('Starts').fill('2030-07-15T09:30');
    await page.getByRole('button', { name: 'Book' }).dblclick();

    await shows(rowOf('Patient Twice'), '+442079460958 · 15 Jul 2030, 09:30');
    await shows(rowOf('Patient Twice'), 'It goes out on 14 Jul 2030, 09:30.');
    expect((await clinic.get('/appointments?search=Twice')).body).toMatchObject([
      { startsAt: '2030-07-15T08:30:00.000Z' },
    ]);
    expect([await page.getByLabel('Phone').inputValue(), await page.locator('#name-error').innerText()]).toEqual([
      '',
      '',
    ]);
  });

  it('says after a reload why a number was refused, and lets it be corrected and cancelled by keyboard alone', async () => {
    const { keyboard } = page;
    async function tabTo(target) {
      const isFocused = () => target.evaluate((element) => element === element.ownerDocument.activeElement);
      for (let presses = 0; presses < 40 && !(await isFocused()); presses++) await keyboard.press('Tab');
      expect(await isFocused()).toBe(true);
    }
    const row = rowOf('Patient Keys');
    const press = (name) => tabTo(row.getByRole('button', { name })).then(() => keyboard.press('Enter'));

    await tabTo(page.getByLabel('Patient'));
    await keyboard.type('Patient Keys');
    await keyboard.press('Tab');
    await keyboard.type('+15550000000\n');
    await row.waitFor();
    await press('Direct');
    await shows(row.locator('output'), '422');
    await page.reload();
    await shows(row, 'cannot text this number');

    await press('Change');
    await tabTo(page.getByLabel('Number', { exact: true }));
    await keyboard.type('07700 900456\n');
    await shows(row, '+447700900456');
    await press('Durable');
    await eventually(() => provider.phones['+447700900456']?.length === 1);

    page.once('dialog', (question) => void question.accept());
    await row.getByRole('button', { name: 'Change' }).focus();
    await press('Cancel');
    await shows(row, 'Cancelled');
  });

  it("searches and pages, and fits a phone's width", async () => {
    await clinic.book({ patientName: `Oldest ${'x'.repeat(150)}` });
    await clinic.bookMany(20);
    await page.setViewportSize({ width: 340, height: 700 });
    await page.reload();
    await shows(page.locator('#page'), 'Page 1');
    expect(await rowOf('Oldest').count()).toBe(0);

    await page.getByRole('button', { name: 'Older' }).click();
    await rowOf('Oldest').waitFor();
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBeLessThanOrEqual(340);

    await page.getByLabel('Search').fill('nobody');
    await shows(page.locator('#page'), 'No appointments found.');
    await page.getByLabel('Search').fill('oldest');
    await eventually(async () => (await page.locator('#appointments tr').count()) === 1);
  });

  it('shows markup in a name as text, in the list and on the phone', async () => {
    const name = '<script>document.title = "ran"</script><b id="injected">';
    const row = await book(name, '+15550200005');
    await row.getByRole('button', { name: 'Direct' }).click();

    await shows(row, name);
    await shows(page.locator('#phones'), name);
    expect([await page.title(), await page.locator('#injected').count()]).toEqual(['Clinic front desk', 0]);
  });

  // The embedded store is slow to open, and the crash tests restart it.
  if (withRestarts)
    it('shows an exhausted reminder as failed; requeued from the dashboard, it is sent once', async () => {
      const phone = '+15550200006';
      await page.getByLabel('Honours the idempotency key').uncheck();
      await switchFault('down');
      const row = await book('Patient Exhausted', phone);
      await row.getByRole('button', { name: 'Durable' }).click();
      await shows(row, 'Gave up');
      // The status is the store's, so a crash changes nothing.
      await clinic.crashAndRestart();
      await shows(row, 'The SMS provider was down. Nothing will try again by itself.');

      // The first attempt after the requeue fails too: the job must have its retry back.
      provider.switchTo({ mode: 'down', times: 1, honoursKey: false });
      await page.getByRole('link', { name: 'Jobs dashboard' }).click();
      await page.getByRole('link', { name: 'clinic' }).first().click();
      await page.getByRole('link', { name: /^failed/i }).click();
      await page.getByText(/Send appointment reminder/).waitFor();
      await page.getByRole('button', { name: 'Retry all' }).click();
      await page.getByRole('button', { name: 'Confirm' }).click();
      await shows(page.locator('body'), 'jobs were requeued');

      await page.goto(clinic.url);
      await shows(row, 'Sent');
      expect(provider.phones[phone]).toHaveLength(1);
    }, 120_000);

  it('shows the breaker opening, what that means, and when it will try again', async () => {
    await shows(page.locator('#breaker'), 'closed');
    await switchFault('down');
    const row = await book('Patient Breaker', '+15550200007');
    const [{ id }] = (await clinic.get('/appointments?limit=1')).body;
    for (let call = 0; call < 20; call++) await clinic.remind({ id }, 'direct');
    await row.getByRole('button', { name: 'Direct' }).click();

    await shows(row.locator('output'), '503');
    await eventually(async () => expect(await page.locator('#breaker').innerText()).toBe('open'));
    expect(await page.locator('#breaker-meaning').innerText()).toMatch(
      /none goes to the provider.* tries again in \d+ s/,
    );
  });

  if (withRestarts)
    it('has no fault switch without the simulator', async () => {
      await clinic.process.end('SIGTERM');
      await shows(page.locator('#trouble'), 'The clinic does not answer.');
      delete clinic.env.SMS_SIMULATOR;
      await clinic.start();

      await Promise.all([page.waitForResponse('**/front-desk/simulator'), page.reload()]);
      await shows(page.locator('#appointments'), 'Patient Breaker');
      expect(await page.getByLabel('Fault').isVisible()).toBe(false);
    });
}
