import 'reflect-metadata';
import { describe, expect, it } from '@jest/globals';
import { JobCatalog } from './job-catalog.js';
import { Job } from './job.decorator.js';

function define(options?, values = {}, instances = {}) {
  class Work {
    @Job(options) async run() {}
  }
  const config: any = { lookup: (key) => values[key], settings: { jobs: { instances } } };
  return new JobCatalog({ get: () => new Map() } as any, config).define(Work.prototype, 'run');
}

describe("a job's options", () => {
  it('put the arguments in its name, as they are and within bounds', () => {
    const definition = define({ name: 'Send %0 to %1%2' });
    expect(definition.nameFor(['$& %1', { id: 1 }])).toBe('Send $& %1 to {"id":1}');
    expect(definition.nameFor(['😀'.repeat(500)])).toHaveLength(200);
    expect(define({ type: 'send' }).nameFor([])).toBe('send');
  });

  it('take placeholders', () => {
    const definition = define(
      { retries: '${app.retries}', delay: '${app.delay:7s}', jitter: 0 },
      { 'app.retries': '1' },
    );
    expect(definition.settings).toMatchObject({ retries: 1, delay: 7000, jitter: 0 });
  });

  it('give way to the instance that has its type, in any spelling', () => {
    const instances = { WORK_RUN: { retries: 1, idempotent: false }, other: { retries: 2 } };
    const options = { retries: 5, delay: 1, idempotent: true };

    expect(define(options, {}, instances).settings).toMatchObject({ retries: 1, delay: 1, idempotent: false });
    expect(define({ ...options, type: 'other' }, {}, instances).settings).toMatchObject({
      retries: 2,
      idempotent: true,
    });
  });

  it('are refused by name when they are wrong', () => {
    expect(() => define({ retries: -1 })).toThrow('@Job on Work.run: retries must be a whole number');
    expect(() => define({ maxRetries: 1 })).toThrow('maxRetries is not an option');
    expect(() => define({ delay: '${app.delay}' })).toThrow('@Job on Work.run needs ${app.delay}');
    expect(() => define('a name')).toThrow('the options must be an object');
  });
});
