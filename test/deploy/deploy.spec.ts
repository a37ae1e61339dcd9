import { spawnSync } from 'node:child_process';
import { appendFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, describe, expect, it } from '@jest/globals';
import {
  CircuitBreaker,
  ConcurrencyLimit,
  loadResilienceConfig,
  RateLimit,
  ResilienceRegistry,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { parse, parseAllDocuments } from 'yaml';
import { tearDown, tempFolder } from '../../scripts/clinic/rig.mjs';
import { bootApp } from '../support/boot.js';
import { describeWith } from '../support/needs.js';

const read = (file) => readFileSync(file, 'utf8');
const ALERT_TESTS = 'deploy/prometheus/alerts.test.yaml';
const rules: any[] = parse(read('deploy/prometheus/alerts.yaml')).groups.flatMap((group) => group.rules);

describeWith('promtool', 'the alert rules', () => {
  it('pass their own tests', () => {
    const { status, stderr } = spawnSync('promtool', ['test', 'rules', ALERT_TESTS], { encoding: 'utf8' });
    expect({ status, stderr }).toEqual({ status: 0, stderr: '' });
  });
});

describe.each(rules)('the alert $alert', ({ alert, annotations }) => {
  it('has a case that fires and one that stays quiet', () => {
    const fires = parse(read(ALERT_TESTS))
      .tests.flatMap((test) => test.alert_rule_test)
      .filter(({ alertname }) => alertname === alert)
      .map(({ exp_alerts }) => exp_alerts.length > 0);
    expect(new Set(fires)).toEqual(new Set([true, false]));
  });

  it('links to its entry in the runbook', () => {
    expect(annotations.runbook_url).toBe(`docs/runbook.md#${alert.toLowerCase()}`);
    expect(read('docs/runbook.md')).toContain(`\n## ${alert}\n`);
  });
});

const settingsWith = (variables): any =>
  loadResilienceConfig({
    file: 'apps/clinic/application.yaml',
    env: { SMS_BASE_URL: 'http://sms.invalid', DATABASE_URL: 'postgres://db.invalid/clinic', ...variables },
  });

class ReminderService {
  @Retryable()
  @RateLimit({ name: 'sms', limit: 10 })
  @ConcurrencyLimit({ name: 'sms', limit: 10 })
  @CircuitBreaker('sms')
  @TimeLimit({ name: 'sms', duration: '3s' })
  async sendNow() {}
}

describe('the runbook', () => {
  it.each([...read('docs/runbook.md').matchAll(/(RESILIENCE_\w+)=([\w.-]+)/g)].map((match) => match.slice(1)))(
    'advises %s=%s, which changes a setting',
    (variable, value) => expect(settingsWith({ [variable]: value })).not.toEqual(settingsWith({})),
  );

  afterAll(tearDown);

  it.each(read('docs/runbook.md').match(/(?<=`)resilience\.[^`]+: [^`]+(?=`)/g)!)(
    'advises the line "%s", which holds with no restart',
    async (line) => {
      const file = join(tempFolder(), 'application.yaml');
      writeFileSync(file, 'resilience:\n  circuit-breaker.instances.sms.minimum-number-of-calls: 20\n');
      const { app } = await bootApp({ providers: [ReminderService], options: { file }, adapter: 'none' });

      appendFileSync(file, `${line}\n`);

      expect(app.get(ResilienceRegistry).reload()).toEqual({
        changed: expect.arrayContaining([expect.any(String)]),
        needRestart: [],
      });
    },
  );
});

describe('the Kubernetes manifest', () => {
  const pod = parseAllDocuments(read('deploy/kubernetes.yaml'))[0]!.toJS().spec.template;
  const [container] = pod.spec.containers;
  const { shutdown, health, metrics } = settingsWith(
    Object.fromEntries(container.env.map(({ name, value }) => [name, value])),
  );

  it('lets the clinic finish its shutdown before it is killed', () => {
    expect(pod.spec.terminationGracePeriodSeconds * 1000).toBeGreaterThan(shutdown.delay + shutdown.grace);
  });

  it('keeps serving until the readiness probe has noticed', () => {
    const { periodSeconds, failureThreshold } = container.readinessProbe;
    expect(shutdown.delay).toBeGreaterThan(periodSeconds * failureThreshold * 1000);
  });

  it('reads its config from a ConfigMap that it can reload', () => {
    const [{ mountPath, subPath }] = container.volumeMounts;
    expect(container.env).toContainEqual({ name: 'CONFIG_FILE', value: `${mountPath}/application.yaml` });
    expect(subPath).toBeUndefined();
    expect(settingsWith({}).reload.enabled).toBe(true);
  });

  it('probes and scrapes the paths that the clinic serves', () => {
    expect(container.startupProbe.httpGet.path).toBe(`${health.path}/live`);
    expect(container.livenessProbe.httpGet.path).toBe(`${health.path}/live`);
    expect(container.readinessProbe.httpGet.path).toBe(`${health.path}/ready`);
    expect(pod.metadata.annotations['prometheus.io/path']).toBe(metrics.path);
  });
});
