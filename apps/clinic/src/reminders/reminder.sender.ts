import { Injectable, ServiceUnavailableException } from '@nestjs/common';
import { ConcurrencyLimit, ConcurrencyLimitExceededError } from 'nestjs-resilience-starter';
import { step } from 'nestjs-resilience-starter/jobs';
import { Locale } from '../locale/locale.js';
import { SmsClient } from '../sms/sms.client.js';
import { rethrowAsSmsException } from '../sms/sms.exceptions.js';
import { problemOf } from '../sms/sms.problem.js';
import { ReminderInDoubtException, ReminderWithdrawnException } from './reminder.exceptions.js';
import { type Recipient, type Reminder, RemindersRepository } from './reminders.repository.js';

/** One try at a reminder, which is safe to repeat: claim its row, send the text, and record what came of it. */
@Injectable()
export class ReminderSender {
  constructor(
    private readonly reminders: RemindersRepository,
    private readonly sms: SmsClient,
    private readonly locale: Locale,
  ) {}

  async sendOnce(id: string, { isJob = false } = {}): Promise<void> {
    try {
      await this.claimAndSend(id, isJob);
    } catch (error) {
      if (error instanceof ConcurrencyLimitExceededError) await this.reminders.markBusy(id);
      throw error;
    }
  }

  /** It may have arrived, and the provider could not tell a repeat from a new text. */
  isInDoubt({ state, mayHaveArrived, isAtProvider }: Reminder): boolean {
    return !this.sms.takesKey && state !== 'sent' && mayHaveArrived && !isAtProvider;
  }

  requireSendable(reminder: Reminder | undefined): void {
    if (!reminder || reminder.isCancelled || reminder.isOver) throw new ReminderWithdrawnException();
    if (this.isInDoubt(reminder)) throw new ReminderInDoubtException();
  }

  /** The limit is here, not on the client, so that a change made during the wait for a slot stops the text. */
  @ConcurrencyLimit({ name: 'sms', limit: '${app.sms.concurrency:10}' })
  private async claimAndSend(id: string, isJob: boolean): Promise<void> {
    const hasKey = this.sms.takesKey;
    const recipient = await this.reminders.beginTry(id, { hasKey, isJob });
    if (!recipient) return this.requireSent(id);

    const text = this.textFor(recipient);
    const send = (): Promise<void> => this.sms.send(recipient.patientPhone, text, id).catch(rethrowAsSmsException);
    try {
      // Without a key this is an effect: a job that fails or dies with it in doubt waits for a person.
      await step('text', send, { idempotent: hasKey });
    } catch (error) {
      await this.reminders.markFailed(id, recipient.appointmentId, problemOf(error));
      throw error;
    }
    await this.reminders.markSent(id, recipient.appointmentId);
  }

  private async requireSent(id: string): Promise<void> {
    const reminder = await this.reminders.find(id);
    if (reminder?.state === 'sent') return;
    this.requireSendable(reminder);
    throw new ServiceUnavailableException('Another try at this text is under way.');
  }

  private textFor({ patientName, startsAt, moved }: Recipient): string {
    return `${patientName}, your appointment ${moved ? 'has moved to' : 'is on'} ${this.locale.formatTime(startsAt)}.`;
  }
}
