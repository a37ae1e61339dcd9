import { ConflictException, Injectable } from '@nestjs/common';
import { Database } from '../database/database.js';
import { ReminderService } from '../reminders/reminder.service.js';
import { AppointmentsRepository } from './appointments.repository.js';
import type { Booking, Change } from './booking.schema.js';

/** Keeps an appointment and its reminder in step. */
@Injectable()
export class AppointmentsService {
  constructor(
    private readonly database: Database,
    private readonly appointments: AppointmentsRepository,
    private readonly reminders: ReminderService,
  ) {}

  book(booking: Booking): Promise<{ id: string }> {
    return this.database.transaction(async (transaction) => {
      const { id, reminderId } = await this.appointments.insert(transaction, booking);
      if (typeof booking.remindBefore === 'number') {
        await this.reminders.schedule(transaction, reminderId, sendTime(booking.startsAt, booking.remindBefore));
      }
      return { id };
    });
  }

  /** A new time or number needs a new text. */
  async change(id: string, change: Change): Promise<void> {
    const replaced = await this.database.transaction(async (transaction) => {
      const before = await this.appointments.lock(transaction, id);
      if (before.cancelledAt) throw new ConflictException('This appointment was cancelled. Book a new one.');

      const after = { ...before, ...change };
      await this.appointments.update(transaction, id, after);
      const isSameTime = after.startsAt.getTime() === before.startsAt.getTime();
      if (isSameTime && after.patientPhone === before.patientPhone) return undefined;

      await this.reminders.replace(transaction, before.reminder, sendTime(after.startsAt, after.remindBefore));
      return before.reminder;
    });
    if (replaced) await this.reminders.closeJob(replaced);
  }

  async cancel(id: string): Promise<void> {
    await this.appointments.cancel(id);
    const { reminder } = await this.appointments.get(id);
    await this.reminders.closeJob(reminder);
  }
}

/** Null for now. */
function sendTime(startsAt: Date, remindBefore: number | null): Date | null {
  if (remindBefore === null) return null;
  const time = startsAt.getTime() - remindBefore;
  return time > Date.now() ? new Date(time) : null;
}
