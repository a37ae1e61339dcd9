import { expect, it } from '@jest/globals';
import { Recurring } from 'nestjs-resilience-starter/jobs';
import { bootJobs, STORES } from '../jobs/harness.js';
import { afterTest } from '../support/cleanup.js';
import { eventually } from '../support/servers.mjs';

const DAY = 86_400_000;
const trueNow = Date.now;

function setClockAhead(aheadMs) {
  Date.now = () => trueNow() + aheadMs;
  afterTest(() => (Date.now = trueNow));
}

/** The embedded store's clock is the instance's, so there the store's own clock goes wrong. */
for (const [name, store] of Object.entries(STORES)) {
  store.describe(`a schedule on ${name}`, () => {
    it('goes on when a clock has been a day ahead for a moment', async () => {
      const ticks: number[] = [];
      class Ledger {
        @Recurring({ every: 250 })
        async settle(tick: string) {
          ticks.push(Date.parse(tick));
        }
      }
      const { url, dataDir } = await store.start();
      const { metric } = await bootJobs({ url, ...(dataDir && { dataDir }) }, { providers: [Ledger] });
      const moreTicks = (count, target = ticks.length + count) => eventually(() => ticks.length >= target);
      await moreTicks(1);

      setClockAhead(DAY);
      await moreTicks(3);
      setClockAhead(0);

      const mendedAt = Date.now();
      const isTomorrow = (time) => time > mendedAt + DAY / 2;
      await eventually(() => ticks.some((tick) => tick > mendedAt && !isTomorrow(tick)));
      expect(ticks.some(isTomorrow)).toBe(url === 'embedded');
      await eventually(async () => {
        const lastSuccess = (await metric('resilience_jobs_schedule_last_success_timestamp_seconds'))! * 1000;
        return lastSuccess > mendedAt && !isTomorrow(lastSuccess);
      });
    });
  });
}
