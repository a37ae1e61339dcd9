// What the core's specs take from `@jest/globals`, made of jest's own parts, for mocha.
import { ModernFakeTimers } from '@jest/fake-timers';
import { bind } from 'jest-each';
import { ModuleMocker } from 'jest-mock';

export { expect } from 'expect';

const mocker = new ModuleMocker(globalThis);
const timers = new ModernFakeTimers({ global: globalThis, config: { fakeTimers: { doNotFake: ['nextTick'] } } });

function withEach(name) {
  const define = (title, body) => globalThis[name](title, body);
  return Object.assign(define, { each: bind(define, name === 'it') });
}

export const describe = withEach('describe');
export const it = withEach('it');
export const afterEach = (hook) => globalThis.afterEach(hook);

export const jest = {
  fn: (body) => mocker.fn(body),
  spyOn: (object, method) => mocker.spyOn(object, method),
  restoreAllMocks: () => mocker.restoreAllMocks(),
  useFakeTimers: (config) => timers.useFakeTimers(config),
  useRealTimers: () => timers.useRealTimers(),
  advanceTimersByTime: (ms) => timers.advanceTimersByTime(ms),
  setSystemTime: (time) => timers.setSystemTime(time),
  getTimerCount: () => timers.getTimerCount(),
};
