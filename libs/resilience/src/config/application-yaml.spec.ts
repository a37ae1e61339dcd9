import { describe, expect, it } from '@jest/globals';
import { ConfigModule, ConfigService } from '@nestjs/config';
import { Test } from '@nestjs/testing';
import { inEmptyFolder, mistakesOf, sample, writeFiles } from '../../../../test/support/config-files.js';
import { applicationYaml } from './index.js';

inEmptyFolder();

function read(yaml: string, env = {}) {
  writeFiles({ 'application.yaml': yaml });
  return applicationYaml({ env })();
}

it('puts the whole file into ConfigService, with .env as its environment', async () => {
  writeFiles({ 'application.yaml': sample('profiles'), '.env': 'LEDGER_HOST=db\nRESILIENCE_PROFILES=prod' });
  try {
    const imports = [ConfigModule.forRoot({ load: [applicationYaml()] })];
    const config = (await Test.createTestingModule({ imports }).compile()).get(ConfigService);
    expect(config.get('spring.application.name')).toBe('ledger');
    expect(config.get('spring.datasource.url')).toBe('jdbc:postgresql://db:5432/ledger');
    expect(config.get('spring.datasource.password')).toBeUndefined();
    expect(config.get('resilience.circuit-breaker.failure-rate-threshold')).toBe(25);
  } finally {
    delete process.env.LEDGER_HOST;
    delete process.env.RESILIENCE_PROFILES;
  }
});

it('merges sections across documents, replaces lists, and keeps what an empty section follows', () => {
  const yaml = 'app: { a: 1, list: [1, 2], b: { c: 1 } }\n---\napp.list: [{ d.e: "${app.a}" }]\napp.b:\napp.f:';
  expect(read(yaml)).toEqual({ app: { a: 1, list: [{ d: { e: '1' } }], b: { c: 1 }, f: null } });
});

it("keeps the dots in an instance's name", () => {
  expect(read('resilience.retry.instances: { Sms.send: { delay: 1 } }')).toEqual({
    resilience: { retry: { instances: { 'Sms.send': { delay: 1 } } } },
  });
});

it("does not let a variable of Kubernetes' replace an app's key", () => {
  expect(read('redis.port: 6379', { REDIS_PORT: 'tcp://10.0.0.1:6379' })).toEqual({ redis: { port: 6379 } });
});

it('leaves text with an open ${ as it is, and refuses a cycle', () => {
  expect(read('a: x${y')).toEqual({ a: 'x${y' });
  expect(() => read('a: ${b}\nb: ${a}')).toThrow('application.yaml:1 a has a cycle of placeholders');
});

it('lets no key reach Object.prototype', () => {
  expect(JSON.stringify(read('constructor.prototype.polluted: 1'))).toBe(
    '{"constructor":{"prototype":{"polluted":1}}}',
  );
  expect(() => read('a: { __proto__: { polluted: 1 } }')).toThrow('__proto__');
  expect({}).not.toHaveProperty('polluted');
});

describe('a placeholder', () => {
  it.each([
    ['${DRY_RUN:false}', {}, false],
    ['${DRY_RUN:true}', { DRY_RUN: 'FALSE' }, false],
    ['${DRY_RUN}', { DRY_RUN: 'false' }, false],
    ['${DRY_RUN:${SAFE:true}}', {}, true],
    ['${shared.off}', {}, false],
    ['is ${DRY_RUN:false}', {}, 'is false'],
    ['false', {}, 'false'],
    ['${PIN:1234}', { PIN: '0070' }, '0070'],
  ])('in "%s" with %j gives %j', (written, env, value) => {
    expect(read(`value: "${written}"\nshared.off: false`, env).value).toBe(value);
  });

  it.each(['${DRY_RUN:false}', '${DRY_RUN:${SAFE:true}}'])(
    'such as %s refuses a variable that is no boolean',
    (text) => {
      expect(mistakesOf(() => read(`dry-run: ${text}`, { DRY_RUN: 'off' }))).toEqual([
        'application.yaml:1 dry-run must be true or false. Check DRY_RUN.',
      ]);
    },
  );

  it('stays text with parseBooleans: false', () => {
    writeFiles({ 'application.yaml': 'ssl: ${SSL:false}\ndry-run: ${DRY_RUN:false}' });

    expect(applicationYaml({ env: { SSL: 'require' }, parseBooleans: false })()).toEqual({
      ssl: 'require',
      'dry-run': 'false',
    });
  });
});
