import { expect } from '@jest/globals';
import { CircuitBreakerPolicy, classify } from 'nestjs-resilience-starter';

export const SAFE_TO_RETRY = { transient: true, permanent: false, uncertain: false, mayHaveHappened: false };
export const IN_DOUBT = { transient: true, permanent: false, uncertain: true, mayHaveHappened: true };
export const PERMANENT = { transient: false, permanent: true, uncertain: false, mayHaveHappened: true };
export const NEITHER = { transient: false, permanent: false, uncertain: true, mayHaveHappened: true };
export const BAD_DATA = { transient: false, permanent: false, uncertain: false, mayHaveHappened: true };
export const ANSWER_IN_DOUBT = { ...PERMANENT, uncertain: true };
export const NEVER_SENT = { transient: false, permanent: false, uncertain: false, mayHaveHappened: false };

/** Expects `call` to fail so. The error is part of the comparison, so that a failing test shows it. */
export async function expectFailure(call: PromiseLike<unknown>, classification: object) {
  const error: any = await call.then(
    () => Promise.reject(new Error('The call succeeded')),
    (thrown) => thrown,
  );
  const seen = `${error.name} ${error.code} ${error.message} <- ${error.cause?.code} ${error.cause?.message}`;
  expect({ [seen]: classify(error) }).toEqual({ [seen]: classification });
}

/** The state of a breaker that judges after five calls, once `call` has failed through it five times. */
export async function breakerAfterFiveFailures(call: () => Promise<unknown>) {
  const breaker = new CircuitBreakerPolicy({ minimumNumberOfCalls: 5 });
  for (let failures = 0; failures < 5; failures++) await expect(breaker.execute(call)).rejects.toBeDefined();
  return breaker.state;
}
