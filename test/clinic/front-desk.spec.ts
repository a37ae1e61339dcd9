import { afterAll, afterEach, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { type Browser, chromium, type Page } from 'playwright-core';
import { startClinic, startProvider, tearDown } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram } from '../support/servers.mjs';

describeWith('chromium', 'the front desk', () => {
  let provider;
  let clinic;
  let browser: Browser;
  let page: Page;
  let hosts: Set<string>;
  let pageErrors: Error[];

  beforeAll(async () => {
    provider = await startProvider();
    [clinic, browser] = await Promise.all([
      startClinic(provider, { SMS_SIMULATOR: 'true', REMINDER_RETRIES: '1' }),
      chromium.launch({ executablePath: findProgram('chromium'), args: ['--disable-gpu', '--disable-quic'] }),
    ]);
  }, 180_000);
  beforeEach(async () => {
    provider.switchTo({ mode: 'up' });
    [hosts, pageErrors] = [new Set(), []];
    page = await browser.newPage();
    page.on('request', (request) => hosts.add(new URL(request.url()).origin));
    page.on('pageerror', (error) => pageErrors.push(error));
    await page.goto(clinic.url);
  });
  afterEach(() => page.close());
  afterAll(async () => {
    await browser?.close();
    await tearDown();
  });

  async function book(name, phone) {
    await page.getByLabel('Patient').fill(name);
    await page.getByLabel('Phone').fill(phone);
    await page.getByRole('button', { name: 'Book' }).click();
    return page.getByRole('row').filter({ hasText: phone });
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
    await shows(row, 'pending');
    await row.getByRole('button', { name: mode }).click();

    await shows(row.locator('output'), answer);
    await shows(row, 'sent');
    await shows(page.locator('#phones'), `${phone}\nPatient ${mode}, your appointment`);
    expect([[...hosts], pageErrors]).toEqual([[clinic.url], []]);
  });

  it('says what is wrong with a booking', async () => {
    await book('Patient 4', 'call me');
    await shows(page.locator('#booking-error'), 'patientPhone: expected a phone number');
    expect(await page.getByLabel('Phone').inputValue()).toBe('call me');
  });

  it('shows markup in a name as text, in the list and on the phone', async () => {
    const name = '<script>document.title = "ran"</script><b id="injected">';
    const row = await book(name, '+15550200005');
    await row.getByRole('button', { name: 'Direct' }).click();

    await shows(row, name);
    await shows(page.locator('#phones'), name);
    expect([await page.title(), await page.locator('#injected').count()]).toEqual(['Clinic front desk', 0]);
  });

  it('shows an exhausted reminder as failed; requeued from the dashboard, it is sent once', async () => {
    const phone = '+15550200006';
    await page.getByLabel('Honours the idempotency key').uncheck();
    await switchFault('down');
    const row = await book('Patient 6', phone);
    await row.getByRole('button', { name: 'Durable' }).click();
    await shows(row, 'failed');
    // The status is the store's, so a crash changes nothing.
    await clinic.crashAndRestart();
    expect(await clinic.statuses()).toMatchObject({ failed: 1 });

    // The first attempt after the requeue fails too: the job must have its retry back.
    provider.switchTo({ mode: 'down', times: 1, honoursKey: false });
    await page.getByRole('link', { name: 'Jobs dashboard' }).click();
    await page.getByRole('link', { name: 'clinic' }).first().click();
    await page.getByRole('link', { name: /^failed/i }).click();
    await page.getByText(/Send appointment reminder/).waitFor();
    await page.getByRole('button', { name: 'Retry all' }).click();
    await page.getByRole('button', { name: 'Confirm' }).click();
    await eventually(async () => expect(await clinic.statuses()).toMatchObject({ failed: 0, pending: 1 }));

    await page.goto(clinic.url);
    await shows(row, 'sent');
    expect(provider.phones[phone]).toHaveLength(1);
  }, 120_000);

  it('shows the breaker opening', async () => {
    await shows(page.locator('#breaker'), 'closed');
    await switchFault('down');
    const row = await book('Patient 7', '+15550200007');
    for (let click = 0; click < 20; click++) await row.getByRole('button', { name: 'Direct' }).click();

    await shows(row.locator('output'), '503');
    await eventually(async () => expect(await page.locator('#breaker').innerText()).toBe('open'));
  });

  it('has no fault switch without the simulator', async () => {
    await clinic.process.end('SIGTERM');
    await shows(page.locator('#trouble'), 'The clinic does not answer.');
    delete clinic.env.SMS_SIMULATOR;
    await clinic.start();

    await Promise.all([page.waitForResponse('**/front-desk/simulator'), page.reload()]);
    await shows(page.locator('#appointments'), 'Patient 7');
    expect(await page.getByLabel('Fault').isVisible()).toBe(false);
  });
});
