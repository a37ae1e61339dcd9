// With the release's build, leaves a job in every state in one store, prints what `get` says of each, and dies.
// Arguments: the release's folder, and the `resilience.jobs` settings as JSON.
import { writeSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { eventually } from '../../support/servers.mjs';

const [release, settings] = process.argv.slice(2);
const fromRelease = createRequire(join(release, 'package.json'));
const { Module } = fromRelease('@nestjs/common');
const { NestFactory } = fromRelease('@nestjs/core');
const { CircuitOpenError, currentAttempt, PermanentError, ResilienceModule } = fromRelease('nestjs-resilience-starter');
const { Job, JobScheduler } = fromRelease('nestjs-resilience-starter/jobs');

const HOUR_MS = 3_600_000;
const ODD_ARGUMENTS = [{ z: 1, a: [null, true, 0.5] }, 'nul \0, "quotes" and 🏦'];

class Statements {
  async send(behaviour) {
    const { attempt } = currentAttempt();
    if (behaviour === 'hang') await new Promise(() => {});
    if (behaviour === 'refuse') throw new PermanentError('No such account.');
    if (behaviour === 'meet an open circuit') throw new CircuitOpenError('printer', HOUR_MS);
    if (behaviour === 'fail' || (behaviour === 'fail once' && attempt === 1)) throw new Error('The printer is jammed.');
    return { pages: 3 };
  }

  async archive() {
    throw new Error('The archive is closed.');
  }
}

function decorate(method, options) {
  const descriptor = Object.getOwnPropertyDescriptor(Statements.prototype, method);
  Job(options)(Statements.prototype, method, descriptor);
  Object.defineProperty(Statements.prototype, method, descriptor);
}
decorate('send', { name: 'Send statement: %0', retries: 1, delay: 10 });
decorate('archive', { type: 'archive', delay: '1h' });

// With one slot, a job that hangs keeps all later ones waiting.
const config = { jobs: { ...JSON.parse(settings), queue: 'bank/statements', worker: { concurrency: 1 } } };
class AppModule {}
Module({ imports: [ResilienceModule.forRoot({ config })], providers: [Statements] })(AppModule);
const app = await NestFactory.createApplicationContext(AppModule, { logger: false, abortOnError: false });
const jobs = app.get(JobScheduler);
const ids = [];

function statements(id, options) {
  ids.push(id);
  return jobs.of(Statements, { id, ...options });
}

function reaches(id, state, historyLength = 0) {
  return eventually(async () => {
    const job = await jobs.get(id);
    return job.state === state && job.history.length === historyLength;
  }, 60_000);
}

await statements('succeeded').send('fail once');
await statements('exhausted').send('fail');
await statements('refused').send('refuse');
await statements('requeued').send('refuse');
await statements('postponed').send('meet an open circuit');
await statements('between-attempts').archive();
await reaches('succeeded', 'succeeded', 1);
await reaches('exhausted', 'failed', 2);
await reaches('refused', 'failed', 1);
await reaches('requeued', 'failed', 1);
await reaches('postponed', 'delayed', 1);
await reaches('between-attempts', 'delayed', 1);

await statements('running').send('hang');
await reaches('running', 'running');

await jobs.requeue('requeued');
await statements('waiting').send('succeed');
await statements(42).send('succeed');
await statements('odd: id/é').send('succeed', ...ODD_ARGUMENTS);
await statements('overdue', { delay: '1h' }).send('succeed');
await statements('not-due', { at: new Date('2200-01-01T00:00:00Z') }).send('succeed');

writeSync(process.stdout.fd, JSON.stringify(await Promise.all(ids.map((id) => jobs.get(id)))));
process.kill(process.pid, 'SIGKILL');
