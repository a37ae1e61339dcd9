import { ConflictException, Injectable, Logger, ServiceUnavailableException } from '@nestjs/common';
import {
  ConcurrencyLimit,
  ConcurrencyLimitExceededError,
  Retryable,
  TimeLimit,
  TimeLimitExceededError,
} from 'nestjs-resilience-starter';
import { Job, JobScheduler, type JobStatus, step } from 'nestjs-resilience-starter/jobs';
import { Database } from '../database/database.js';
import type { Queryable } from '../database/store.js';
import { Locale } from '../locale/locale.js';
import { SmsClient } from '../sms/sms.client.js';
import { SmsUnavailableException } from '../sms/sms.exceptions.js';
import { problemOf } from '../sms/sms.problem.js';
import { type Standing, standingOf, wasAskedFor } from './progress.js';
import { ReminderInDoubtException, ReminderWithdrawnException } from './reminder.exceptions.js';
import { type QueuedReminder, type Recipient, type Reminder, RemindersRepository } from './reminders.repository.js';

/** The worst case of `sendNow`. */
const LONGEST_REQUEST_SECONDS = 25;

@Injectable()
export class ReminderService {
  constructor(
    private readonly database: Database,
    private readonly reminders: RemindersRepository,
    private readonly sms: SmsClient,
    private readonly jobs: JobScheduler,
    private readonly locale: Locale,
  ) {}

  /** Sends it while the caller waits, in one try or in several. */
  async sendInRequest(id: string, mode: 'direct' | 'retry'): Promise<void> {
    await this.reminders.markAwaited(id, LONGEST_REQUEST_SECONDS);
    try {
      await (mode === 'retry' ? this.sendNow(id) : this.sendOnce(id));
    } finally {
      await this.reminders.markAwaited(id, 0);
    }
  }

  /** One try, and safe to repeat. */
  async sendOnce(id: string, { isJob = false } = {}): Promise<void> {
    try {
      await this.checkAndSend(id, isJob);
    } catch (error) {
      if (error instanceof ConcurrencyLimitExceededError) await this.reminders.markBusy(id);
      throw error instanceof TimeLimitExceededError ? new SmsUnavailableException(error) : error;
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
    await this.sendOnce(id);
  }

  /** It must not be lost: this covers hours, deploys and crashes. */
  @Job({ name: 'Send appointment reminder %0', retries: '${app.reminders.retries:10}' })
  async sendReminder(id: string): Promise<void> {
    try {
      await this.sendOnce(id, { isJob: true });
    } catch (error) {
      // Withdrawn or in doubt: there is nothing left for a job to do.
      if (!(error instanceof ConflictException)) throw error;
    }
  }

  /** Has a job send it now: the one that has failed, or a new one. The same id is the same job. */
  async enqueue(reminder: Reminder): Promise<void> {
    if (reminder.isCancelled || reminder.isOver) throw new ReminderWithdrawnException();
    if (this.isInDoubt(reminder)) throw new ReminderInDoubtException();
    await this.reminders.markWantedNow(reminder.id);
    const job = await this.jobOf(reminder);
    // To requeue an uncertain job is to say that its text did not go.
    if (job?.uncertain) throw new ReminderInDoubtException();
    if (job?.state === 'failed') {
      await this.jobs.requeue(job.id, { run: job.run });
      return;
    }

    const queued = await this.database.transaction((transaction) => this.schedule(transaction, reminder.id, null));
    if (!queued) return this.requireSent(reminder.id);
    if (jobIdOf(queued) !== jobIdOf(reminder)) await this.closeJob(reminder);
  }

  /** The reminder's new state and its job commit with the caller's transaction, or neither does. */
  async schedule(transaction: Queryable, id: string, sendAt: Date | null): Promise<QueuedReminder | undefined> {
    const queued = await this.reminders.markQueued(transaction, id, sendAt);
    if (!queued) return undefined;
    await this.jobs.of(ReminderService, { id: jobIdOf(queued), at: sendAt ?? undefined, transaction }).sendReminder(id);
    return queued;
  }

  /** If the old one had been asked for, so is the new one. A patient who may hold the old time hears of the new at once. */
  async replace(transaction: Queryable, old: Reminder, sendAt: Date | null): Promise<void> {
    const id = await this.reminders.replace(transaction, old.id);
    if (old.wasTold || old.isWantedNow) await this.schedule(transaction, id, null);
    else if (wasAskedFor(old)) await this.schedule(transaction, id, sendAt);
  }

  async markPhoned(id: string): Promise<Reminder> {
    await this.reminders.markPhoned(id);
    const reminder = await this.reminders.get(id);
    if (this.isInDoubt(reminder)) await this.closeJob(reminder);
    return reminder;
  }

  /** Only tidies up, so that no alert asks for a person: a job that stays finds nothing to send. */
  async closeJob(reminder: Reminder): Promise<void> {
    try {
      const job = await this.jobOf(reminder);
      if (job?.uncertain) await this.jobs.resolve(job.id, { result: 'Settled at the front desk' });
      else if (job) await this.jobs.cancel(job.id);
    } catch {
      Logger.warn(`Could not close the job of reminder ${reminder.id}`, 'ReminderService');
    }
  }

  /** Asks the job instead of copying its fate, so neither a crash nor a requeue can leave this stale. */
  async standingOf(reminder: Reminder): Promise<Standing> {
    return standingOf(reminder, this.isInDoubt(reminder), await this.jobOf(reminder));
  }

  private async jobOf(reminder: Reminder): Promise<JobStatus | undefined> {
    return reminder.state === 'queued' ? this.jobs.get(jobIdOf(reminder)) : undefined;
  }

  /** The limit is here, not on the client, so that a change made during the wait for a slot stops the text. */
  @ConcurrencyLimit({ name: 'sms', limit: '${app.sms.concurrency:10}' })
  private async checkAndSend(id: string, isJob: boolean): Promise<void> {
    const hasKey = this.sms.takesKey;
    const recipient = await this.reminders.beginTry(id, { hasKey, isJob });
    if (!recipient) return this.requireSent(id);
    try {
      // Without a key this is an effect: a job that fails or dies with it in doubt waits for a person.
      await step('text', () => this.sms.send(recipient.patientPhone, this.textFor(recipient), id), {
        idempotent: hasKey,
      });
    } catch (error) {
      await this.reminders.markFailed(id, recipient.appointmentId, problemOf(error));
      throw error;
    }
    await this.reminders.markSent(id, recipient.appointmentId);
  }

  private async requireSent(id: string): Promise<void> {
    const reminder = await this.reminders.find(id);
    if (reminder?.state === 'sent') return;
    if (!reminder || reminder.isCancelled || reminder.isOver) throw new ReminderWithdrawnException();
    if (this.isInDoubt(reminder)) throw new ReminderInDoubtException();
    throw new ServiceUnavailableException('Another try at this text is under way.');
  }

  /** It may have arrived, and the provider could not tell a repeat from a new text. */
  private isInDoubt({ state, mayHaveArrived, isAtProvider }: Reminder): boolean {
    return !this.sms.takesKey && state !== 'sent' && mayHaveArrived && !isAtProvider;
  }

  private textFor({ patientName, startsAt, moved }: Recipient): string {
    return `${patientName}, your appointment ${moved ? 'has moved to' : 'is on'} ${this.locale.formatTime(startsAt)}.`;
  }
}

/** A job cannot be brought forward, so one for later has an id of its own, and leaves the reminder's free. */
function jobIdOf({ id, sendAt }: QueuedReminder): string {
  return sendAt ? `${id}-scheduled` : id;
}
