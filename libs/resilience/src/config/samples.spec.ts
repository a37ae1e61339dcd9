import { describe, expect, it } from '@jest/globals';
import { inEmptyFolder, load, mistakesIn, sample } from '../../../../test/support/config-files.js';

inEmptyFolder();

const indent = (text: string) => text.replaceAll(/^ +/gm, (spaces) => spaces.repeat(3));

describe.each<[string, (text: string) => string]>([
  ['as written', (text) => text],
  ['with a byte order mark', (text) => `\uFEFF${text}`],
  ['with CRLF', (text) => text.replaceAll('\n', '\r\n')],
  ['with CR', (text) => text.replaceAll('\n', '\r')],
  ['with other indentation', indent],
  ['with trailing spaces', (text) => text.replaceAll('\n', ' \t \n')],
  ['with no last line end', (text) => text.trimEnd()],
  ['with empty documents', (text) => `${text}---\n---\n# nothing\n...\n`],
  ['with empty sections', (text) => `${text}resilience.rate-limit:\nresilience.routes:\nresilience.http.instances:\n`],
])('the sample files %s', (_, save) => {
  it.each(['bank', 'bank-respelled'])('%s gives three calls, 200 ms apart and doubling', (name) => {
    const { settings, warnings } = load(save(sample(name)));
    expect(settings.retry).toEqual({
      enabled: true,
      maxRetries: 2,
      delay: 200,
      multiplier: 2,
      maxDelay: 5000,
      includes: ['java.net.ConnectException', 'org.springframework.dao.TransientDataAccessException'],
      instances: {},
    });
    expect({ ...settings, retry: null }).toEqual({ ...load('').settings, retry: null });
    expect(warnings).toEqual([]);
  });

  it.each([
    ['', 60],
    ['prod', 25],
  ])('profiles, under "%s", gives a threshold of %d and one warning', (profile, failureRateThreshold) => {
    const { settings, warnings } = load(save(sample('profiles')), { RESILIENCE_PROFILES: profile });
    expect(settings.serviceName).toBe('ledger');
    expect(settings.circuitBreaker).toEqual({
      enabled: true,
      failureRateThreshold,
      instances: { cards: { slidingWindowType: 'COUNT_BASED', slidingWindowSize: 30 } },
    });
    expect(warnings).toEqual([expect.stringMatching(/^application.yaml:18 resilience4j is not read/)]);
  });

  it('mistakes gives all six, each with its line and how to mend it', () => {
    expect(mistakesIn(save(sample('mistakes')))).toEqual(
      [
        /^application.yaml:4 resilience.retry.max-atempts is not a setting. Did you mean max-attempts\?$/,
        /^application.yaml:5 resilience.retry.delay must be a duration such as .*, not "2 fortnights"/,
        /^application.yaml:6 .*"com.acme.BillingException", which would never match.*java.io.IOException/,
        /^application.yaml:8 .*failure-rate-threshold must be a percentage .*100, not 150/,
        /^application.yaml:9 resilience.circuit-breaker.cards .* put it under instances/,
        /^application.yaml:12 .*read-timeout needs \$\{CARDS_TIMEOUT\}, which is not set/,
      ].map((pattern) => expect.stringMatching(pattern)),
    );
  });
});
