import { execFileSync } from 'node:child_process';
import { beforeAll, describe, expect, it, jest } from '@jest/globals';
import { LONG_TEST_MS } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

const ERROR = 2;
let output: string;

beforeAll(() => {
  output = execFileSync(process.execPath, ['test/tracing/fixtures/traced-app.mjs'], { encoding: 'utf8' });
});

/** The one span under the caller's. */
function spanOf(call: string) {
  const { children } = JSON.parse(output).find(({ name }) => name === call);
  expect(children).toHaveLength(1);
  return children[0];
}

const namesOf = (spans) => spans.map(({ name }) => name);

describe.each(['fetch', 'http'])('a request made with %s is a child of its own guarded call', (client) => {
  it("after a retry's sleep", () => {
    const { name, children, events, status } = spanOf(`retried ${client}`);
    expect([name, namesOf(children), status.code]).toEqual(['Client.retried', ['GET', 'GET'], 0]);
    expect(events).toEqual([
      {
        name: 'resilience.retry',
        'resilience.policy': 'Client.retried',
        'resilience.attempt': 1,
        'resilience.delay_ms': 5,
        'resilience.error': 'Error, 503',
      },
    ]);
  });

  it.each([
    ['queued', 'slot'],
    ['paced', 'token'],
  ])('when it was %s for a %s', (method, waitedFor) => {
    const second = spanOf(`${method} ${client} second`);
    expect(namesOf(spanOf(`${method} ${client} first`).children)).toEqual(['GET']);
    expect(namesOf(second.children)).toEqual(['GET']);
    expect(second.events[0]).toEqual({
      name: 'resilience.wait',
      'resilience.policy': `Client.${method}`,
      'resilience.for': waitedFor,
    });
  });
});

it('a refusal and the fallback that answers it are events of a span that succeeds', () => {
  const { events, status } = spanOf('refused');
  expect(status.code).toBe(0);
  expect(events).toMatchObject([
    { name: 'resilience.refusal', 'resilience.error': 'CircuitOpenError' },
    { name: 'resilience.fallback', 'resilience.error': 'CircuitOpenError' },
  ]);
});

it('a time limit ends the span while the work still hangs', () => {
  const { events, status } = spanOf('hung');
  expect([status.code, namesOf(events)]).toEqual([ERROR, ['resilience.interruption']]);
});

it("a failure gives its class, and no span holds an error's message", () => {
  expect(spanOf('failing')).toMatchObject({ status: { code: ERROR }, attributes: { 'error.type': 'TypeError' } });
  expect(output).not.toContain('hunter2');
});
