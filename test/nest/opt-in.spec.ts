import { execFileSync } from 'node:child_process';
import { describe, expect, it } from '@jest/globals';

const boot = (options) =>
  JSON.parse(
    execFileSync(process.execPath, ['test/nest/fixtures/empty-app.mjs', JSON.stringify(options)], {
      encoding: 'utf8',
      timeout: 50_000,
    }),
  );

const OPTIONAL =
  /node_modules\/(bullmq|ioredis|pg|mysql2|typeorm|knex|undici|@electric-sql|@bull-board)\/|dist\/esm\/jobs\/(?!api\/)/;

describe('an app with an empty config', () => {
  it('loads no jobs, driver or HTTP-client module, and makes no timer or socket', () => {
    const { files, handles } = boot({});
    expect(files).toContainEqual(expect.stringContaining('node_modules/prom-client/'));
    expect(files.filter((file) => OPTIONAL.test(file))).toEqual([]);
    expect(handles).toEqual([]);
  });

  it('loads neither prom-client nor Terminus when metrics and health are off', () => {
    const { files } = boot({ config: { metrics: { enabled: false }, health: { enabled: false } } });
    expect(files.filter((file) => /node_modules\/(prom-client|@nestjs\/terminus)\//.test(file))).toEqual([]);
  });
});
