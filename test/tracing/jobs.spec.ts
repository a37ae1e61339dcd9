import { execFile } from 'node:child_process';
import { promisify } from 'node:util';
import { beforeAll, expect, it, jest } from '@jest/globals';
import { describeWith } from '../support/needs.js';
import { LONG_TEST_MS, startRedis } from '../support/servers.mjs';

jest.setTimeout(LONG_TEST_MS);

const ERROR = 2;

describeWith('redis', 'a job that a request enqueued', () => {
  let spans;
  let log;
  beforeAll(async () => {
    const { url } = await startRedis();
    const { stdout } = await promisify(execFile)(process.execPath, ['test/tracing/fixtures/traced-jobs.mjs', url]);
    ({ spans, log } = JSON.parse(stdout));
  });
  const childrenOf = (parent) => spans.filter((span) => span.parent === parent?.spanId);

  it("has each attempt in the request's trace", () => {
    const [request, ...otherRoots] = childrenOf(undefined);
    const [enqueue] = childrenOf(request);
    const attempts = childrenOf(enqueue);

    expect([request.name, enqueue.name, otherRoots]).toEqual(['POST', 'enqueue Receipts.send', []]);
    expect(attempts).toMatchObject([1, 2].map((attempt) => ({ name: 'run Receipts.send', attempt, status: ERROR })));
    expect(attempts.flatMap(childrenOf).map(({ name }) => name)).toEqual(['Receipts.send', 'Receipts.send']);
  });

  it("has the request's trace and tenant in its own log lines and in ours", () => {
    const texts = ['sending', 'attempt 1 failed', 'sending', 'failed on attempt 2'];
    expect(log).toEqual(
      texts.map((text) => ({ text: expect.stringContaining(text), tenant: 'acme', traceId: spans[0].traceId })),
    );
  });
});
