import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, afterEach, describe, expect, it } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { Retryable } from 'nestjs-resilience-starter';
import { collectDefaultMetrics, Counter, Gauge, Histogram, register, Registry } from 'prom-client';
import { launch, tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';
import { bootApp } from '../support/boot.js';
import { scrapeMetrics } from '../support/metrics.js';
import { describeWith } from '../support/needs.js';
import { eventually, findProgram, freePort } from '../support/servers.mjs';

@Injectable()
class Cards {
  @Retryable()
  async charge() {}
}

const FAILING = 'resilience_metrics_collectors_failing';
const OPEN_METRICS: any = Registry.OPENMETRICS_CONTENT_TYPE;

afterEach(() => {
  register.clear();
  register.setContentType(Registry.PROMETHEUS_CONTENT_TYPE);
});

describe.each([
  ['the default registry', () => undefined],
  ['the registry given to forRoot', () => new Registry()],
])("a collector of the app's in %s", (_title, makeRegistry) => {
  it.each([
    ['throws', () => JSON.parse('{')],
    ['rejects', () => Promise.reject(new Error('Cannot reach postgres://app:hunter2@db'))],
    ['hangs', () => new Promise(() => {})],
  ])('that %s costs only its own series, until it works again', async (_how, fail) => {
    const registry = makeRegistry();
    const registers = [registry ?? register];
    let collect: any = fail;
    new Gauge({ name: 'backlog', help: 'Backlog.', registers, collect: () => collect() });
    new Counter({ name: 'orders_total', help: 'Orders.', registers }).inc(3);
    // The healthy collectors have the same time, and must make it on a busy machine too.
    const config = { metrics: { timeout: '2s' } };
    const { url, logs } = await bootApp({ config, options: { registry }, providers: [Cards] });

    await scrapeMetrics(url);
    const during = await scrapeMetrics(url);
    collect = () => {};
    const after = await scrapeMetrics(url);

    expect(during.text).toMatch(/^orders_total 3$/m);
    expect(during.value('resilience_retry_attempts_total')).toBe(0);
    expect(during.text).not.toContain('backlog');
    expect(after.text).toMatch(/^backlog 0$/m);
    expect([during.value(FAILING), after.value(FAILING)]).toEqual([1, 0]);
    expect(logs.filter((line) => line.includes('backlog'))).toEqual([
      expect.stringMatching(/^warn: The metric backlog is left out/),
      'log: The metric backlog is back.',
    ]);
    expect(logs.join()).not.toContain('hunter2');
  });
});

it("a scrape has the app's series as its registry would write them, default labels included", async () => {
  register.setDefaultLabels({ zone: 'east' });
  new Histogram({ name: 'size', help: 'Size.', labelNames: ['kind'], buckets: [1] }).observe({ kind: 'a"b' }, 2);
  const { url } = await bootApp();
  const sortLabels = (text) => text.replaceAll(/\{(.*)\}/g, (_all, labels) => labels.split(',').sort().join());

  expect(sortLabels((await scrapeMetrics(url)).text)).toContain(sortLabels(await register.metrics()));
});

it.each([Registry.PROMETHEUS_CONTENT_TYPE, OPEN_METRICS])(
  'a large metric is written whole in %s, while the event loop goes on turning',
  async (contentType) => {
    register.setContentType(contentType);
    const large = new Counter({ name: 'large_total', help: 'Large.', labelNames: ['n'] });
    for (let n = 0; n < 20_001; n++) large.inc({ n });
    const { url } = await bootApp();
    // A label is read as its line is written, so this counts the lines of each turn.
    const linesByTurn = [0];
    for (const sample of (await large.get()).values) {
      const { n } = sample.labels;
      sample.labels.n = { toString: () => (linesByTurn[linesByTurn.length - 1]++, String(n)) } as any;
    }
    const turns = setInterval(() => linesByTurn.push(0));

    const { text } = await scrapeMetrics(url).finally(() => clearInterval(turns));

    expect(Math.max(...linesByTurn)).toBeGreaterThan(0);
    expect(Math.max(...linesByTurn)).toBeLessThan(20_001);
    expect(text).toContain((await register.metrics()).replace('# EOF\n', ''));
  },
);

describe.each([
  ['the default registry', () => undefined],
  ['the default registry, given to forRoot', () => register],
  ['another registry, given to forRoot', () => new Registry()],
])('with OpenMetrics in %s', (_title, makeRegistry) => {
  it("the series keep their names, after the app's own scrape and a second boot too", async () => {
    const registry = makeRegistry();
    (registry ?? register).setContentType(OPEN_METRICS);
    new Counter({ name: 'orders_total', help: 'Orders.' }).inc(3);
    const boot = () => bootApp({ options: { registry }, providers: [Cards] });
    const first = await boot();
    const before = await scrapeMetrics(first.url);
    await (registry ?? register).metrics();
    await first.app.close();

    const response = await fetch(`${(await boot()).url}/metrics`);

    expect(response.headers.get('content-type')).toContain('application/openmetrics-text');
    expect(await response.text()).toBe(before.text);
    expect(before.text).toContain('# TYPE orders counter\norders_total 3\n');
    expect(before.value('resilience_retry_attempts_total')).toBe(0);
    expect(before.text.match(/^# EOF$/gm)).toHaveLength(1);
  });
});

describeWith('prometheus', 'a real Prometheus', () => {
  afterAll(tearDown);

  it('reads the OpenMetrics form, with a collector that fails', async () => {
    register.setContentType(OPEN_METRICS);
    collectDefaultMetrics();
    new Gauge({ name: 'backlog', help: 'Backlog.', collect: () => Promise.reject(new Error('Down')) });
    const { url } = await bootApp({ providers: [Cards] });
    const folder = tempFolder();
    const address = `127.0.0.1:${await freePort()}`;
    const job = { job_name: 'app', scrape_interval: '1s', static_configs: [{ targets: [new URL(url).host] }] };
    writeFileSync(join(folder, 'prometheus.yml'), JSON.stringify({ scrape_configs: [job] }));
    const prometheus = launch(findProgram('prometheus'), [
      `--config.file=${join(folder, 'prometheus.yml')}`,
      `--storage.tsdb.path=${join(folder, 'data')}`,
      `--web.listen-address=${address}`,
    ]);
    async function valuesOf(query) {
      const answer: any = await (await fetch(`http://${address}/api/v1/query?query=${query}`)).json();
      return answer.data.result.map(({ value }) => Number(value[1]));
    }

    await prometheus.until(async () => (await valuesOf('up')).includes(1));

    // A scrape that a busy machine makes time out leaves no series until the next.
    await eventually(async () => {
      expect(await valuesOf(FAILING)).toEqual([1]);
      expect(await valuesOf('resilience_retry_attempts_total')).toEqual([0, 0, 0, 0]);
      expect(await valuesOf('process_cpu_seconds_total')).toHaveLength(1);
    });
  });
});
