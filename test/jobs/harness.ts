import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe } from '@jest/globals';
import { Injectable } from '@nestjs/common';
import { currentAttempt, ResilienceEvents, TimeLimit } from 'nestjs-resilience-starter';
import { Job, JobFailedEvent, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { bootApp } from '../support/boot.js';
import { withEmptyDatabase } from '../support/embedded.mjs';
import { describeWith } from '../support/needs.js';
import { eventually, startPostgres, startRedis } from '../support/servers.mjs';

/** Jobs that do whatever the test puts in `behave`. */
@Injectable()
export class Work {
  readonly runs: { args: unknown[]; attempt: number; at: number }[] = [];
  behave: (...args: any[]) => unknown = () => undefined;

  @Job({ name: 'Quick %0', retries: 2, delay: 20, multiplier: 1 })
  quick(...args: unknown[]) {
    return this.run(args);
  }

  @Job({ retries: 2, delay: 300, multiplier: 2, jitter: 0 })
  patient(...args: unknown[]) {
    return this.run(args);
  }

  @Job({ retries: 0 })
  @TimeLimit('1m')
  guarded(...args: unknown[]) {
    return this.run(args);
  }

  private async run(args: unknown[]) {
    this.runs.push({ args, attempt: currentAttempt()!.attempt, at: Date.now() });
    return this.behave(...args);
  }
}

const folders: string[] = [];
afterAll(() => folders.forEach((folder) => rmSync(folder, { recursive: true, force: true })));

export function tempFolder() {
  folders.push(mkdtempSync(join(tmpdir(), 'resilience-jobs-')));
  return folders.at(-1)!;
}

let queues = 0;
export const newQueue = () => `queue-${++queues}`;

/** Boots an app with `Work`, on a queue of its own unless the settings name one. */
export async function bootJobs(settings, { config, providers = [Work], ...rest }: any = {}) {
  const jobsConfig = { queue: newQueue(), ...settings };
  const booted = await bootApp({ config: { ...config, jobs: jobsConfig }, providers, ...rest });
  const failures: JobFailedEvent[] = [];
  booted.app.get(ResilienceEvents).events$.subscribe((event) => {
    if (event instanceof JobFailedEvent) failures.push(event);
  });
  const jobs: JobScheduler = booted.app.get(JobScheduler);
  return {
    ...booted,
    jobs,
    failures,
    queue: jobsConfig.queue as string,
    work: (providers.includes(Work) ? booted.app.get(Work) : undefined) as Work,
    reaches: (id, state, timeoutMs?) =>
      eventually(async () => {
        const job = await jobs.get(id);
        return job?.state === state && job;
      }, timeoutMs),
    /** The value of the one series whose line holds all the parts. */
    async metric(name: string, ...parts: string[]) {
      const lines = (await (await fetch(`${booted.url}/metrics`)).text()).split('\n');
      const line = lines.find((text) => text.startsWith(`${name}{`) && parts.every((part) => text.includes(part)));
      return line === undefined ? undefined : Number(line.split(' ').at(-1));
    },
  };
}

export const STORES = {
  PGlite: { describe, start: async () => ({ url: 'embedded', dataDir: withEmptyDatabase(tempFolder()) }) as any },
  PostgreSQL: { describe: (title, tests) => describeWith('postgres', title, tests), start: startPostgres },
  Redis: { describe: (title, tests) => describeWith('redis', title, tests), start: startRedis },
};

export const failWith = (error: unknown) => () => {
  throw error;
};

/** Never ends by itself; resolves with the reason once the attempt's signal aborts. */
export function untilAborted() {
  const { signal } = currentAttempt()!;
  return new Promise((resolve) => signal.addEventListener('abort', () => resolve(signal.reason)));
}
