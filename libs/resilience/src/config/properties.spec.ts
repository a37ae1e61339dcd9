import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { inEmptyFolder, load, sample } from '../../../../test/support/config-files.js';
import { applicationYaml, ResilienceConfigError } from './index.js';

inEmptyFolder();

const RUNS = { seed: Number(process.env.SEED ?? 1), numRuns: Number(process.env.RUNS ?? 400) };

/** Each setting's paths and the ways to write its value. A part in quotes is an instance's name. */
const SETTINGS: Record<string, string[]>[] = [
  { 'service-name': ['cards'] },
  { 'map-errors': ['false', 'False', 'FALSE'] },
  { 'retry/max-retries': ['4'], 'retry/max-attempts': ['5'] },
  { 'retry/delay': ['1500', '1500ms', '1.5s', 'PT1.5S'], 'retry/initial-interval-ms': ['1500'] },
  { 'retry/multiplier': ['2', '2.0'] },
  { 'retry/jitter': ['20%', '20 %'] },
  { 'retry/includes': ['transient, 08006', 'transient,08006,'], 'retry/retryable-exceptions': ['transient ,08006'] },
  { 'retry/budget/min-per-second': ['3'] },
  { "retry/instances/'SmsClient.send'/max-delay": ['60000', '60s', '1m', 'PT1M'] },
  { "retry/instances/'SmsClient.send'/budget/ratio": ['0.5', '0.50'] },
  { 'circuit-breaker/sliding-window-type': ['COUNT_BASED', 'count-based', 'countBased'] },
  { "circuit-breaker/instances/'card-api'/permitted-number-of-calls-in-half-open-state": ['2'] },
  { 'concurrency-limit/limit': ['8'], 'concurrency-limit/limit-string': ['8'] },
  { "http/instances/'sms'/base-url": ['https://sms.example:8443/v1'] },
  { 'warmup/timeout': ['3600000', '1h', '60m', 'pt1h'] },
  { 'metrics/path': ['false', 'False'] },
];

// A variable cannot give a name's case and punctuation, so a first document declares the names.
const NAMES = `resilience.retry.instances: { SmsClient.send: }
resilience.circuit-breaker.instances: { card-api: }
---
`;

const CASES = [
  (key: string) => key,
  (key: string) => key.replaceAll(/-./g, (pair) => pair[1]!.toUpperCase()),
  (key: string) => key.replaceAll('-', '_'),
  (key: string) => key.replaceAll('-', '_').toUpperCase(),
  (key: string) => key.replaceAll('-', ''),
];

type Pick = <T>(choices: T[]) => T;

function respell(pick: Pick) {
  const env: Record<string, string> = {};
  const blocks = SETTINGS.map((spellings, index) => {
    const [path, values] = pick(Object.entries(spellings));
    const value = pick(values);
    const keys = ['resilience', ...path.split('/')].map((key) =>
      key[0] === "'" ? key.slice(1, -1) : pick(CASES)(key),
    );
    const form = pick(['plain', 'quoted', 'default', 'placeholder', 'key', 'list', 'variable']);
    if (form === 'variable') env[keys.join('_').replaceAll(/[.-]/g, '_').toUpperCase()] = value;
    if (form === 'placeholder') env[`VALUE_${index}`] = value;
    if (form === 'variable') return '';
    const written = {
      quoted: pick([`"${value}"`, `'${value}'`]),
      default: `\${UNSET:\${also.unset:${value}}}`,
      placeholder: `\${VALUE_${index}}`,
      key: `\${app.value-${index}}\napp.value_${index}: ${value}`,
      list: value.includes(',') ? `[${value}]` : value,
    }[form];
    let indent = '';
    const key = keys.reduce((above, key, at) => {
      // Dots after `instances` belong to the name unless they run on to the value.
      const mustNest = /instances/i.test(keys[at - 2] ?? '') && key.toLowerCase() === 'budget';
      return !mustNest && pick([true, false])
        ? `${above}.${key}`
        : `${above}:\n${(indent += pick([' ', '    ']))}${key}`;
    });
    return `${key}: ${written ?? value}\n${pick(['', '\n', '---\n', '# note\n'])}`;
  });
  return load((NAMES + blocks.join('')).replaceAll('\n', pick(['\n', '\r\n'])), env).settings;
}

it('a config gives the same settings however it is spelled', () => {
  const plain = respell((choices) => choices[0]!);
  expect(plain.retry).toMatchObject({
    maxRetries: 4,
    delay: 1500,
    instances: { 'SmsClient.send': { maxDelay: 60_000 } },
  });
  fc.assert(
    fc.property(fc.infiniteStream(fc.noBias(fc.nat())), (numbers) => {
      expect(respell((choices) => choices[numbers.next().value % choices.length]!)).toEqual(plain);
    }),
    RUNS,
  );
});

const DEBRIS = [
  ...'\n\t\r\0\uFEFF\u00A0\uD800 :-.,#&*!|>%@`?"\'\\{}[]'.split(''),
  ...['${', '${a}', '---\n', '...\n', '<<: ', '*small', '&small ', '? ', '- ', '~', '.inf', '.nan', ': ', '\n  '],
  ...[
    '!!binary ',
    '!!set ',
    '!!omap ',
    '!!pairs ',
    '!!timestamp ',
    '%YAML 1.1\n---\n',
    '__proto__',
    'instances',
    'routes',
  ],
];

it('a damaged file gives settings or our own error', () => {
  const damage = fc.record({
    at: fc.noBias(fc.nat()),
    cut: fc.nat(12),
    put: fc.oneof(fc.constantFrom('', ...DEBRIS), fc.string({ maxLength: 3 })),
  });
  const samples = ['bank', 'bank-respelled', 'profiles', 'mistakes'].map((name) => sample(name).replaceAll(/#.*/g, ''));
  const outcomes = new Set<string>();
  fc.assert(
    fc.property(fc.constantFrom(...samples), fc.array(damage, { minLength: 1, maxLength: 4 }), (text, damages) => {
      for (const { at, cut, put } of damages) {
        text = text.slice(0, at % text.length) + put + text.slice((at % text.length) + cut);
      }
      for (const read of [() => load(text, { NODE_ENV: 'prod' }), applicationYaml({ env: {} })]) {
        try {
          read();
          outcomes.add('settings');
        } catch (error) {
          if (!(error instanceof ResilienceConfigError)) throw error;
          outcomes.add('our error');
        }
      }
    }),
    { ...RUNS, numRuns: RUNS.numRuns * 4 },
  );
  expect([...outcomes].sort()).toEqual(['our error', 'settings']);
});
