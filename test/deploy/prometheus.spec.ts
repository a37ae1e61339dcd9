import { readFileSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { afterAll, beforeAll, expect, it, jest } from '@jest/globals';
import { parse, stringify } from 'yaml';
import { launch, startClinic, startProvider, tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, freePort, LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

const ALERTS = resolve('deploy/prometheus/alerts.yaml');
const dashboard = JSON.parse(readFileSync('deploy/grafana/dashboard.json', 'utf8'));
const queries = dashboard.panels.flatMap(({ title, targets }) =>
  (targets ?? []).map(({ refId, expr }) => [`${title} (${refId})`, expr]),
);

async function startFleet() {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const run = launch(process.execPath, ['test/deploy/fixtures/fleet.mjs', String(port)]);
  await run.until(async () => (await fetch(`${url}/health/live`)).ok);
  return { url };
}

async function startPrometheus(apps) {
  const folder = tempFolder();
  const address = `127.0.0.1:${await freePort()}`;
  const config = {
    global: { scrape_interval: '1s', evaluation_interval: '1s' },
    rule_files: [ALERTS],
    scrape_configs: [{ job_name: 'apps', static_configs: [{ targets: apps.map(({ url }) => new URL(url).host) }] }],
  };
  writeFileSync(join(folder, 'prometheus.yml'), stringify(config));
  const run = launch(findProgram('prometheus'), [
    `--config.file=${join(folder, 'prometheus.yml')}`,
    `--storage.tsdb.path=${join(folder, 'data')}`,
    `--web.listen-address=${address}`,
  ]);
  const api = async (path, parameters = {}) => {
    const answer: any = await (
      await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(parameters).toString()}`)
    ).json();
    if (answer.status !== 'success') throw new Error(answer.error);
    return answer.data;
  };
  const scrapedTwice = async () => (await api('query', { query: 'count_over_time(up[1m]) > 1' })).result;
  await run.until(async () => (await scrapedTwice()).length === apps.length);
  return api;
}

describeWith('prometheus', 'a real Prometheus that scrapes the clinic through an outage', () => {
  let provider;
  let clinic;
  let prometheus;
  let appointment;

  const firing = async () =>
    (await prometheus('alerts')).alerts.filter(({ state }) => state === 'firing').map(({ labels }) => labels);
  /** Fills in the variables as Grafana would, and gives the values that it could draw. */
  async function valuesOf(expr, service = 'clinic') {
    const query = expr.replaceAll('$service', service).replaceAll('$__rate_interval', '1m');
    const { result } = await prometheus('query', { query });
    return result.map(({ value }) => Number(value[1])).filter(Number.isFinite);
  }
  const panel = (title) => valuesOf(dashboard.panels.find((one) => one.title === title).targets[0].expr);

  beforeAll(async () => {
    provider = await startProvider();
    clinic = await startClinic(provider, { REMINDER_RETRIES: '0' });
    prometheus = await startPrometheus([clinic, await startFleet()]);
    appointment = await clinic.book();
  });
  afterAll(tearDown);

  it('fires the failed-jobs alert, and no other', async () => {
    expect(await firing()).toEqual([]);
    provider.switchTo({ mode: 'down' });
    await clinic.remind(appointment);

    await eventually(async () =>
      expect(await firing()).toEqual([
        expect.objectContaining({ alertname: 'ResilienceJobsFailed', service: 'clinic' }),
      ]),
    );
  });

  it('tells the story of the outage on the dashboard', async () => {
    await Promise.all((await clinic.bookMany(3)).map((one) => clinic.remind(one, 'retry')));
    for (const one of await clinic.bookMany(10)) await clinic.remind(one, 'direct');

    // A scrape that a busy machine makes time out leaves no series until the next, so these tests all wait.
    await eventually(async () => {
      expect(await panel('Circuits not closed')).toEqual([1]);
      expect(await panel('Breaker state')).toEqual([1]);
      expect(await panel('Failed jobs')).toEqual([1]);
      expect(await panel('Pools not warm')).toEqual([0]);
      expect((await panel('Calls out of retries, last 5 min'))[0]).toBeGreaterThanOrEqual(3);
      expect((await panel('Attempts for each call'))[0]).toBeCloseTo(4, 0);
    });
  });

  it.each<[string, string]>(queries)('has data for %s, for the chosen service only', async (_, expr) => {
    await eventually(async () => expect(await valuesOf(expr, 'clinic|fleet')).not.toEqual([]));
    expect(await valuesOf(expr, 'another-service')).toEqual([]);
  });

  it('offers each service in the service selector', async () => {
    const { query } = dashboard.templating.list.find(({ name }) => name === 'service');
    const [, match, label] = /^label_values\((.*), (\w+)\)$/.exec(query)!;
    expect(await prometheus(`label/${label}/values`, { 'match[]': match })).toEqual(['clinic', 'fleet']);
  });

  it('has the series that the alerts read', async () => {
    const expressions = parse(readFileSync(ALERTS, 'utf8')).groups.flatMap(({ rules }) =>
      rules.map(({ expr }) => expr),
    );
    await eventually(async () => {
      const missing: string[] = [];
      for (const selector of expressions.join(' ').match(/\b(resilience|db)_\w+(\{.*?\})?/g)) {
        if ((await valuesOf(selector)).length === 0) missing.push(selector);
      }
      expect(missing).toEqual([]);
    });
  });

  it('clears the alert after a requeue', async () => {
    provider.switchTo({ mode: 'up' });
    await clinic.remind(appointment);

    await eventually(async () => (await clinic.statusOf(appointment)) === 'sent', LONG_WAIT_MS);
    await eventually(async () => expect(await firing()).toEqual([]));
  });
});
