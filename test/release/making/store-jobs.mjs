// With the release's build, leaves a job in every state in one store.
import { decorate, fromRelease, startApp } from './release.mjs';

const { CircuitOpenError, currentAttempt, PermanentError } = fromRelease('nestjs-resilience-starter');
const { Job } = fromRelease('nestjs-resilience-starter/jobs');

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

decorate(Statements, 'send', Job({ name: 'Send statement: %0', retries: 1, delay: 10 }));
decorate(Statements, 'archive', Job({ type: 'archive', delay: '1h' }));

// With one slot, a job that hangs keeps all later ones waiting.
const settings = { queue: 'bank/statements', worker: { concurrency: 1 } };
const { jobs, enqueue: statements, reaches, crash } = await startApp(Statements, settings);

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

await crash();
