import { expect, it, jest } from '@jest/globals';
import { ConsoleLogger, Injectable } from '@nestjs/common';
import { currentAttempt, Retryable } from 'nestjs-resilience-starter';
import { pino } from 'pino';
import { bootApp } from '../support/boot.js';
import { errorWith } from '../support/harness.js';

const MESSAGE = 'Rates.latest attempt 1 failed (Error, 503); retrying in 1ms';
const FIELDS = { msg: MESSAGE, policy: 'Rates.latest', attempt: 1, delayMs: 1, failure: 'Error, 503' };

@Injectable()
class Rates {
  @Retryable({ delay: 1 })
  async latest() {
    if (currentAttempt()!.attempt === 1) throw errorWith({ status: 503 });
  }
}

/** What one retry writes to the standard output. */
async function lineOf(logger, enabled = true) {
  const { app } = await bootApp({ providers: [Rates], config: { tracing: { enabled } } });
  app.useLogger(logger);
  const write = jest.spyOn(process.stdout, 'write').mockImplementation(() => true);
  await app.get(Rates).latest();
  const line = String(write.mock.calls[0]![0]);
  write.mockRestore();
  app.useLogger(false);
  return line;
}

it("Nest's JSON logger writes the policy, the attempt and the delay as fields", async () => {
  const line = await lineOf(new ConsoleLogger({ json: true }));
  expect(JSON.parse(line)).toMatchObject({ level: 'warn', context: 'Resilience', message: FIELDS });
});

it('so does pino', async () => {
  const logger = pino({}, { write: (line) => void process.stdout.write(line) });
  expect(JSON.parse(await lineOf({ warn: (line) => logger.warn(line) }))).toMatchObject({ level: 40, ...FIELDS });
});

it("Nest's text logger writes the message alone", async () => {
  expect(await lineOf(new ConsoleLogger({ colors: false }))).toContain(`[Resilience] ${MESSAGE}\n`);
});

it('with tracing off, a line is text', async () => {
  expect(JSON.parse(await lineOf(new ConsoleLogger({ json: true }), false)).message).toBe(MESSAGE);
});
