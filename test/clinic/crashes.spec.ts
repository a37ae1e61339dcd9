import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, describe, expect, it } from '@jest/globals';
import fc from 'fast-check';
import { startClinic, startProvider, tally, tearDown } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, LONG_WAIT_MS, startPostgres } from '../support/servers.mjs';

// The full size is REMINDERS=1000 KILLS=5.
const REMINDERS = Number(process.env.REMINDERS ?? 60);
const KILLS = Number(process.env.KILLS ?? 2);
const SEED = Number(process.env.SEED ?? 1);
const TIMEOUT = 240_000 + REMINDERS * 600;

afterEach(tearDown);

/**
 * Progress runs from 0 to REMINDERS as they are accepted during the outage, and on to twice that as they are
 * delivered. The kills fall at seeded points of it, in each half by turns.
 */
async function runThroughCrashes(provider, clinics, midway = async () => {}) {
  const appointments = await clinics[0].bookMany(REMINDERS);
  let accepted = 0;
  const progress = () => accepted + Object.keys(provider.phones).length;

  async function crash() {
    const points = fc
      .sample(fc.noBias(fc.integer({ min: 1, max: REMINDERS - 10 })), { seed: SEED, numRuns: KILLS })
      .map((point, index) => point + (index % 2 === 0 ? REMINDERS : 0))
      .sort((a, b) => a - b);
    for (const [index, point] of points.entries()) {
      while (progress() < point) await sleep(1);
      await clinics[index % clinics.length].crashAndRestart();
    }
  }

  async function accept() {
    provider.switchTo({ mode: 'down' });
    for (const [index, appointment] of appointments.entries()) {
      const clinic = clinics[index % clinics.length];
      // Only a 202 is a promise. Whoever got none asks again.
      await eventually(async () => (await clinic.remind(appointment)).status === 202, LONG_WAIT_MS);
      if (++accepted === Math.floor(REMINDERS / 2)) await midway();
    }
    provider.switchTo({ mode: 'lost-reply', every: 7, times: REMINDERS / 20 });
    provider.calls = 0;
  }

  await Promise.all([crash(), accept()]);
  const statuses = await clinics[0].settled(TIMEOUT);
  return { ...tally(provider, appointments), ...statuses, sentAgain: provider.calls > REMINDERS };
}

const ALL_TEXTED_ONCE = {
  delivered: REMINDERS,
  lost: 0,
  textedTwice: 0,
  sent: REMINDERS,
  pending: 0,
  failed: 0,
  sentAgain: true,
};

describe('on the embedded store', () => {
  it(
    'every patient gets one text through an outage, kill -9 and lost replies',
    async () => {
      const provider = await startProvider();
      expect(await runThroughCrashes(provider, [await startClinic(provider)])).toEqual(ALL_TEXTED_ONCE);
    },
    TIMEOUT,
  );
});

describeWith('postgres', 'on PostgreSQL, with two clinics', () => {
  it(
    'every patient gets one text through an outage, kill -9, a database restart and lost replies',
    async () => {
      const [provider, postgres] = await Promise.all([startProvider(), startPostgres()]);
      const clinics = await Promise.all([1, 2].map(() => startClinic(provider, { DATABASE_URL: postgres.url })));
      expect(await runThroughCrashes(provider, clinics, () => postgres.restart())).toEqual(ALL_TEXTED_ONCE);
    },
    TIMEOUT,
  );
});
