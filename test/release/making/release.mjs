// What the scripts that store samples share. Their arguments: the release's folder, and the `resilience.jobs` settings as JSON.
import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { eventually } from '../../support/servers.mjs';

const [release, settings] = process.argv.slice(2);
export const fromRelease = createRequire(join(release, 'package.json'));
const { Module } = fromRelease('@nestjs/common');
const { NestFactory } = fromRelease('@nestjs/core');
const { ResilienceModule } = fromRelease('nestjs-resilience-starter');
const { JobScheduler } = fromRelease('nestjs-resilience-starter/jobs');

export function decorate({ prototype }, method, decorator) {
  const descriptor = Object.getOwnPropertyDescriptor(prototype, method);
  decorator(prototype, method, descriptor);
  Object.defineProperty(prototype, method, descriptor);
}

/** Starts an app of the release, with these `jobs` settings and these options of `forRoot`. */
export async function startApp(provider, ownSettings, options = {}) {
  const config = { jobs: { ...JSON.parse(settings), ...ownSettings } };
  class AppModule {}
  Module({ imports: [ResilienceModule.forRoot({ config, ...options })], providers: [provider] })(AppModule);
  const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
  const jobs = app.get(JobScheduler);
  const ids = [];

  return {
    jobs,
    ids,
    enqueue(id, jobOptions) {
      ids.push(id);
      return jobs.of(provider, { id, ...jobOptions });
    },
    reaches(id, state, historyLength = 0) {
      return eventually(async () => {
        const job = await jobs.get(id);
        if (job?.state === state && job.history.length === historyLength) return true;
        throw new Error(`${id} is not ${state}: ${JSON.stringify(job)}`);
      }, 60_000);
    },
    /** Prints what `get` says of each job, and dies with the running ones unfinished. */
    async crash() {
      writeSync(process.stdout.fd, JSON.stringify(await Promise.all(ids.map((id) => jobs.get(id)))));
      process.kill(process.pid, 'SIGKILL');
    },
  };
}
