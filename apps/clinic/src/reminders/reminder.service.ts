import { Injectable } from '@nestjs/common';
import { Retryable, TimeLimit, TimeLimitExceededError } from 'nestjs-resilience-starter';
import { Job, JobScheduler } from 'nestjs-resilience-starter/jobs';
import { SmsClient } from '../sms/sms.client.js';
import { InvalidRecipientException, SmsUnavailableException } from '../sms/sms.exceptions.js';
import { type Reminder, RemindersRepository } from './reminders.repository.js';

export type ReminderStatus = 'pending' | 'sent' | 'failed';

const STATUS_WITHOUT_JOB = { new: 'pending', refused: 'failed', sent: 'sent' } as const;
const TIME = new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'short' });

@Injectable()
export class ReminderService {
  constructor(
    private readonly reminders: RemindersRepository,
    private readonly sms: SmsClient,
    private readonly jobs: JobScheduler,
  ) {}

  /** One try, and safe to repeat: the check stops most repeats, and the idempotency key the rest. */
  async sendOnce(id: string): Promise<void> {
    const { state, patientName, patientPhone, startsAt } = await this.reminders.get(id);
    if (state === 'sent') return;
    try {
      await this.sms.send(patientPhone, `${patientName}, your appointment is on ${TIME.format(startsAt)}.`, id);
    } catch (error) {
      if (error instanceof InvalidRecipientException) await this.reminders.markRefused(id);
      throw error instanceof TimeLimitExceededError ? new SmsUnavailableException(error) : error;
    }
    await this.reminders.markSent(id);
  }

  /** Someone is waiting: this covers seconds. */
  @Retryable({ includes: [SmsUnavailableException], maxRetries: 3, delay: 500, multiplier: 2, jitter: 100 })
  @TimeLimit('10s')
  async sendNow(id: string): Promise<void> {
    await this.sendOnce(id);
  }

  /** It must not be lost: this covers hours, deploys and crashes. */
  @Job({ name: 'Send appointment reminder %0', retries: '${app.reminders.retries:10}' })
  async sendReminder(id: string): Promise<void> {
    await this.sendOnce(id);
  }

  /** Requeues the reminder's job if it has failed. Else stores it: the same id is the same job. */
  async enqueue(id: string): Promise<void> {
    if (await this.jobs.requeue(id)) return;
    await this.reminders.markQueued(id, (transaction) =>
      this.jobs.of(ReminderService, { id, transaction }).sendReminder(id),
    );
  }

  /** Asks the job instead of copying its fate, so neither a crash nor a requeue can leave this stale. */
  async statusOf({ id, state }: Pick<Reminder, 'id' | 'state'>): Promise<ReminderStatus> {
    if (state !== 'queued') return STATUS_WITHOUT_JOB[state];
    const job = await this.jobs.get(id);
    // A job that someone removed will not send it either.
    return !job || job.state === 'failed' ? 'failed' : 'pending';
  }
}
