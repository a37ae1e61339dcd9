import { readFileSync } from 'node:fs';
import { describe, expect, it } from '@jest/globals';
import { inEmptyFolder, load, mistakesIn, mistakesOf, writeFiles } from '../../../../test/support/config-files.js';
import { runCommand } from '../cli/command.js';
import { RESILIENCE4J_HINTS } from './hints.js';
import { loadConfig } from './load-config.js';
import { resilienceSchema } from './resilience.schema.js';
import { stepInto } from './schema.js';

const manual = readFileSync('docs/from-spring.md', 'utf8');
const RESILIENCE4J_KEYS = Object.entries(RESILIENCE4J_HINTS).flatMap(([under, hints]) =>
  Object.entries(hints).map(([theirs, note]) => {
    return { under, theirs: theirs.split(', '), ours: /^Did you mean (.+?)\?/.exec(note)?.[1], note };
  }),
);

inEmptyFolder();

describe('a key of Resilience4j', () => {
  it.each([
    ['resilience.retry.waitDuration: 1s', 'Did you mean delay?'],
    ['resilience.retry.instances.sms.wait-duration: 1s', 'Did you mean delay?'],
    ['resilience.ratelimit.instances.sms: { timeoutDuration: 1s }', 'Did you mean max-wait?'],
    ['resilience.time-limit.timeoutDuration: 1s', 'Did you mean duration?'],
    ['resilience.bulkhead.instances.sms.maxConcurrentCalls: 4', 'Did you mean concurrency-limit?'],
    ['resilience.retry.configs.default.maxAttempts: 3', 'directly under the section'],
    ['resilience.circuitbreaker.instances.sms.registerHealthIndicator: true', 'Remove it'],
  ])('gets the right hint: %s', (yaml, hint) => {
    expect(mistakesIn(yaml)).toEqual([expect.stringContaining(hint)]);
  });

  it('gets it in a variable too', () => {
    expect(mistakesIn('', { RESILIENCE_RETRY_INSTANCES_SMS_WAIT_DURATION: '1s' })).toEqual([
      expect.stringContaining('Did you mean delay?'),
    ]);
  });
});

describe("the manual's table of Resilience4j's keys", () => {
  const [, section = ''] = manual.split(/^## Resilience4j's keys$/m);
  const rows = section
    .split(/^## /m)[0]
    .split('\n')
    .filter((line) => line.startsWith('|'))
    .slice(2)
    .map((line) => line.split('|').map((cell) => cell.replaceAll('`', '').trim()))
    .map(([, under, theirs, ours]) => ({ under, theirs, ours }));

  it('has the renamed keys that the hints have', () => {
    const renamed = RESILIENCE4J_KEYS.filter(({ ours }) => ours);

    expect(rows).toEqual(renamed.map(({ under, theirs, ours }) => ({ under, theirs: theirs.join(', '), ours })));
  });

  it.each(RESILIENCE4J_KEYS)('has a hint that is true of $theirs under $under', ({ under, theirs, ours, note }) => {
    const policies = ['retry', 'circuit-breaker', 'concurrency-limit', 'rate-limit', 'time-limit'];
    const homes = { resilience: [[]], 'any policy': policies.map((policy) => [policy]) }[under] ?? [[under]];

    for (const home of homes) {
      const schema = home.reduce((node, key) => stepInto(node, key)!.node, resilienceSchema as any);
      if (ours) expect(stepInto(schema, ours)).toBeDefined();
      for (const key of theirs) {
        const [mistake] = mistakesIn(`${['resilience', ...home, key].join('.')}: 1`);
        expect(mistake).toContain(ours ? `Did you mean ${ours}?` : note);
      }
    }
  });
});

describe('an application.properties', () => {
  const properties = '# Retries\nresilience.retry.max-attempts=3\nresilience.jobs.url=postgres://app:hunter2@db/a\n';

  it.each([properties, '! Old\nresilience.retry.delay = 1s\na: b: c'])('that is named is refused as such', (text) => {
    writeFiles({ 'application.properties': text });

    expect(mistakesOf(() => loadConfig({ file: 'application.properties', env: {} }))).toEqual([
      expect.stringMatching(/^application.properties is a .properties file, .*application.yaml.*": "/),
    ]);
  });

  it.each(['application.properties', 'config/application.properties', 'application-prod.properties'])(
    'at %s gets a warning that it is not read',
    (path) => {
      writeFiles({ [path]: properties });

      expect(loadConfig({ env: { NODE_ENV: 'prod' } }).warnings).toEqual([
        expect.stringContaining(`${path} is a .properties file`),
      ]);
    },
  );

  it('is named by the check command when there is no YAML file', async () => {
    writeFiles({ 'application.properties': properties });

    expect(await runCommand(['check'], {})).toMatchObject({
      exitCode: 1,
      stderr: expect.stringContaining('application.properties is a .properties file'),
    });
  });

  it('that holds nothing of ours gets no warning', () => {
    writeFiles({ 'application.properties': 'app.greeting=Hello' });

    expect(load('').warnings).toEqual([]);
  });

  it.each([properties, 'a: 1\nresilience.retry.delay=1s', 'resilience:\n  retry:\n    delay=1s'])(
    'whose lines were pasted into the YAML file is told what to replace: %j',
    (yaml) => {
      const mistakes = mistakesIn(yaml);

      expect(mistakes).toEqual([expect.stringContaining('Write "key: value", not "key=value"')]);
      expect(mistakes.join()).not.toContain('hunter2');
    },
  );
});
