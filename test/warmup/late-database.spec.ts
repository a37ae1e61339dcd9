import { expect, it } from '@jest/globals';
import pg from 'pg';
import { afterTest } from '../support/cleanup.js';
import { probe } from '../support/health.js';
import { scrapeMetrics } from '../support/metrics.js';
import { describeWith } from '../support/needs.js';
import { startPostgres } from '../support/servers.mjs';
import { bootWarming } from './boot-warming.js';

describeWith('postgres', 'a PostgreSQL that starts after the app', () => {
  it('keeps the app live but not ready, and is warm for the first burst once it is up', async () => {
    const postgres = await startPostgres();
    await postgres.stop();
    const pool = new pg.Pool({ connectionString: postgres.url, min: 6, application_name: 'app' });
    afterTest(() => pool.end());
    const { url, failure, ready, warnings } = await bootWarming([{ provide: 'db', useValue: pool }]);
    const metrics = async () => {
      const { value } = await scrapeMetrics(url);
      return ['db_warmup_ready', 'db_warmup_duration_seconds_count'].map((name) => value(name, { pool: 'db' }));
    };

    expect(await failure()).toBe(`connect ECONNREFUSED 127.0.0.1:${postgres.port}`);
    expect([(await probe(url, '/health/live')).code, (await probe(url)).code]).toEqual([200, 503]);
    expect(await metrics()).toEqual([0, 0]);

    await postgres.start();
    await ready();

    const observer = new pg.Client(postgres.url);
    await observer.connect();
    const connections = async () =>
      (await observer.query("SELECT pid FROM pg_stat_activity WHERE application_name = 'app' ORDER BY 1")).rows;
    const warm = await connections();
    await Promise.all(Array.from({ length: 6 }, () => pool.query('SELECT pg_sleep(0.05)')));
    expect(warm).toHaveLength(6);
    expect(await connections()).toEqual(warm);
    expect(await metrics()).toEqual([1, 1]);
    expect(warnings().filter((line) => line.includes('ECONNREFUSED'))).toHaveLength(1);

    await observer.end();
    await postgres.stop();
    expect((await probe(url)).code).toBe(200);
  });
});
