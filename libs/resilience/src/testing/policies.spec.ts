import { expect, it } from '@jest/globals';
import { Test } from '@nestjs/testing';
import { CircuitBreaker, CircuitBreakerRegistry, ResilienceModule, Retryable } from '../index.js';
import { setCircuitState, skipRetryWaits } from './index.js';

class Sms {
  calls = 0;

  @Retryable({ delay: '1h' })
  @CircuitBreaker({ name: 'sms', permittedNumberOfCallsInHalfOpenState: 1 })
  async send(failures) {
    if (this.calls++ < failures) throw new Error('down');
  }
}

const compile = () => Test.createTestingModule({ imports: [ResilienceModule.forRoot()], providers: [Sms] }).compile();

it("runs a testing module's retries with no waiting", async () => {
  const module = await compile();
  skipRetryWaits(module);
  await module.get(Sms).send(3);
  expect(module.get(Sms).calls).toBe(4);
  await module.close();
});

it('puts a breaker in a state, from which it goes on as usual', async () => {
  const module = await compile();
  setCircuitState(module, 'sms', 'open');
  await expect(module.get(Sms).send(0)).rejects.toMatchObject({ name: 'CircuitOpenError' });
  setCircuitState(module, 'sms', 'half-open');
  await module.get(Sms).send(0);
  expect(module.get(CircuitBreakerRegistry).get('sms').state).toBe('closed');
  await module.close();
});

it.each([
  ['nothing', () => undefined],
  ['a module that is not compiled', () => Test.createTestingModule({})],
  ['a promise of a module', () => Promise.resolve()],
])('given %s, a helper says what it takes', (_what, given: any) => {
  expect(() => skipRetryWaits(given())).toThrow(/^skipRetryWaits takes an app or a compiled testing module: .*await/);
});

it('given an app without our module, a helper says what to import', async () => {
  const module = await Test.createTestingModule({ providers: [Sms] }).compile();
  expect(() => skipRetryWaits(module)).toThrow('Add ResilienceModule.forRoot() to its imports');
  expect(() => setCircuitState(module, 'sms', 'open')).toThrow(/^setCircuitState found no policies/);
});
