import { describe, expect, it } from '@jest/globals';
import { inEmptyFolder, load, mistakesIn, writeFiles } from '../../../../test/support/config-files.js';
import { applicationYaml } from './index.js';

inEmptyFolder();

/** The profiles whose files were read, in the order in which they apply. */
function profilesOf(yaml: string, env = {}) {
  for (const name of ['default', 'dev', 'prod', 'eu', 'db']) writeFiles({ [`application-${name}.yaml`]: 'a: 1' });
  return load(yaml, env).files.flatMap((path) => /-(\w+)/.exec(path)?.[1] ?? []);
}

describe('spring.profiles', () => {
  it.each([
    ['spring.profiles.active: prod', {}, ['prod']],
    ['spring: { profiles: { active: [prod, eu] } }', {}, ['prod', 'eu']],
    ['spring.profiles.active: prod, eu', { NODE_ENV: 'production' }, ['prod', 'eu']],
    ['spring.profiles.active: prod, eu', { NODE_ENV: 'prod' }, ['prod', 'eu']],
    ['spring.profiles.active: ${STAGE:dev}', { STAGE: 'prod' }, ['prod']],
    ['spring.profiles.active: ${STAGE:}', { NODE_ENV: 'dev' }, ['dev']],
    ['spring.profiles.active: dev', { SPRING_PROFILES_ACTIVE: 'prod', NODE_ENV: 'eu' }, ['prod']],
    ['spring.profiles.active: ${UNSET}', { RESILIENCE_PROFILES: 'eu', SPRING_PROFILES_ACTIVE: 'prod' }, ['eu']],
    ['spring.profiles.default: dev', {}, ['dev']],
    ['spring.profiles.default: dev', { NODE_ENV: 'prod' }, ['prod']],
    ['spring.profiles.include: db', { NODE_ENV: 'prod' }, ['db', 'prod']],
    ['spring.profiles.group: { prod: [db, eu], db: prod }', { NODE_ENV: 'prod' }, ['prod', 'db', 'eu']],
    ['', {}, ['default']],
  ])('"%s" with %j activates %j', (yaml, env, profiles) => {
    expect(profilesOf(yaml, env)).toEqual(profiles);
  });

  it("picks documents too, for our keys and for the app's", () => {
    const yaml =
      'spring.profiles.active: prod\n---\nspring.config.activate.on-profile: prod\nresilience.retry.delay: 7';

    expect(load(yaml).settings.retry.delay).toBe(7);
    expect(applicationYaml({ env: {} })()).toMatchObject({ resilience: { retry: { delay: 7 } } });
  });

  it.each([
    [{ 'application-production.yaml': 'a: 1' }, ''],
    [{}, '---\nspring.config.activate.on-profile: "!production"'],
  ])('is refused when NODE_ENV names another profile that the files have', (files, document) => {
    writeFiles(files);

    expect(mistakesIn(`spring.profiles.active: dev\n${document}`, { NODE_ENV: 'production' })).toEqual([
      expect.stringMatching(/^application.yaml:1 .*dev.*NODE_ENV.*production.*RESILIENCE_PROFILES/),
    ]);
  });

  it.each([
    ['spring.profiles.active: ${STAGE}', 'needs ${STAGE}'],
    ['spring.profiles.active: "@activatedProperties@"', 'must name profiles'],
    ['spring.config.activate.on-profile: dev\nspring.profiles.include: db', 'cannot be set under a profile'],
    ['spring.config.activate.on-cloud-platform: kubernetes', 'Only on-profile'],
    ['spring.config.activate.on-profiles: prod', 'Only on-profile'],
  ])('refuses %j', (yaml, cause) => {
    expect(mistakesIn(yaml)).toEqual([expect.stringContaining(cause)]);
  });

  it("is refused in a profile's file, where it would come too late", () => {
    writeFiles({ 'application-prod.yaml': 'spring.profiles.include: db' });

    expect(mistakesIn('', { NODE_ENV: 'prod' })).toEqual([
      expect.stringMatching(/^application-prod.yaml:1 .*cannot be set under a profile/),
    ]);
  });
});

it('warns that spring.config.import is not followed', () => {
  expect(load('spring.config.import: limits.yaml').warnings).toEqual([
    expect.stringContaining('application.yaml:1 spring.config.import is not read'),
  ]);
});
