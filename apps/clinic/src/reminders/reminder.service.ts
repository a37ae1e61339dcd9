import { ConflictException, Injectable, Logger } from '@nestjs/common';
import { Retryable, TimeLimit } from 'nestjs-resilience-starter';
import { Job, JobActionRefusedError, JobScheduler, type JobStatus } from 'nestjs-resilience-starter/jobs';
import { Database } from '../database/database.js';
import type { Queryable } from '../database/store.js';
import { SmsUnavailableException } from '../sms/sms.exceptions.js';
import { type Standing, standingOf, wasAskedFor } from './progress.js';
import { ReminderInDoubtException } from './reminder.exceptions.js';
import { ReminderSender } from './reminder.sender.js';
import { type Reminder, RemindersRepository } from './reminders.repository.js';

/** The worst case of `sendNow`. */
const LONGEST_REQUEST_SECONDS = 25;

/** When a reminder is tried, and how often. */
@Injectable()
export class ReminderService {
  constructor(
    private readonly database: Database,
    private readonly reminders: RemindersRepository,
    private readonly sender: ReminderSender,
    private readonly jobs: JobScheduler,
  ) {}

  async sendInRequest(id: string, mode: 'direct' | 'retry'): Promise<void> {
    await this.reminders.markAwaited(id, LONGEST_REQUEST_SECONDS);
    try {
      await (mode === 'retry' ? this.sendNow(id) : this.sender.sendOnce(id));
    } finally {
      await this.reminders.markAwaited(id, 0);
    }
  }

  /** Someone is waiting: this covers seconds. */
  @Retryable({
    includes: [SmsUnavailableException],
    maxRetries: 3,
    delay: 500,
    multiplier: 2,
    jitter: 100,
    maxDuration: '15s',
  })
  @TimeLimit('10s')
  async sendNow(id: string): Promise<void> {
    await this.sender.sendOnce(id);
  }

  /** It must not be lost: this covers hours, deploys and crashes. */
  @Job({ name: 'Send appointment reminder %0', retries: '${app.reminders.retries:10}' })
  async sendReminder(id: string): Promise<void> {
    try {
      await this.sender.sendOnce(id, { isJob: true });
    } catch (error) {
      // Withdrawn or in doubt: there is nothing left for a job to do.
      if (!(error instanceof ConflictException)) throw error;
    }
  }

  /** Has a job send it now. */
  async enqueue(reminder: Reminder): Promise<void> {
    this.sender.requireSendable(reminder);
    await this.reminders.markWantedNow(reminder.id);
    const job = await this.jobOf(reminder);
    // To requeue an uncertain job is to say that its text did not go.
    if (job?.uncertain) throw new ReminderInDoubtException();

    if (job?.state === 'failed') await this.jobs.requeue(job.id, { run: job.run }).catch(ignoreRefusal);
    else await this.database.transaction((transaction) => this.schedule(transaction, reminder.id, null));
  }

  /** The job takes the place of one that is for later, and commits with the caller's transaction. */
  async schedule(transaction: Queryable, id: string, sendAt: Date | null): Promise<void> {
    const jobId = await this.reminders.markQueued(transaction, id, sendAt);
    if (!jobId) return;
    const options = { id: jobId, at: sendAt ?? undefined, replace: true, transaction };
    await this.jobs.of(ReminderService, options).sendReminder(id).catch(ignoreRefusal);
  }

  /** A patient who may hold the old details gets the new ones at once. */
  async replace(transaction: Queryable, old: Reminder, sendAt: Date | null): Promise<void> {
    const id = await this.reminders.replace(transaction, old.id);
    if (old.wasTold || old.isWantedNow) await this.schedule(transaction, id, null);
    else if (wasAskedFor(old)) await this.schedule(transaction, id, sendAt);
  }

  async markPhoned(id: string): Promise<Reminder> {
    await this.reminders.markPhoned(id);
    const reminder = await this.reminders.get(id);
    if (this.sender.isInDoubt(reminder)) await this.closeJob(reminder);
    return reminder;
  }

  /** Only tidies up, so that no alert asks for a person: a job that stays finds nothing to send. */
  async closeJob(reminder: Reminder): Promise<void> {
    try {
      const job = await this.jobOf(reminder);
      if (job?.uncertain) await this.jobs.resolve(job.id, { result: 'settled', by: 'the front desk' });
      else if (job) await this.jobs.cancel(job.id);
    } catch {
      Logger.warn(`Could not close the job ${reminder.jobId}`, 'ReminderService');
    }
  }

  /** Asks the job instead of copying its fate, so neither a crash nor a requeue can leave this stale. */
  async standingOf(reminder: Reminder): Promise<Standing> {
    return standingOf(reminder, this.sender.isInDoubt(reminder), await this.jobOf(reminder));
  }

  private async jobOf({ state, jobId }: Reminder): Promise<JobStatus | undefined> {
    return state === 'queued' ? this.jobs.get(jobId) : undefined;
  }
}

/** The job has begun meanwhile, which is what was asked for. */
function ignoreRefusal(error: unknown): void {
  if (!(error instanceof JobActionRefusedError)) throw error;
}
