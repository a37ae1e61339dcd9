import { Injectable, NotFoundException } from '@nestjs/common';
import { Database } from '../database/database.js';
import type { Queryable } from '../database/store.js';
import type { SmsProblem } from '../sms/sms.problem.js';

/** One text, for one time and one number. Its id is the idempotency key of every try at sending it. */
export interface Reminder {
  id: string;
  /** `queued`: it has a job. `refused`: it has none, and the provider would not take the number. */
  state: 'new' | 'queued' | 'refused' | 'sent';
  /** Set if its job was scheduled for later. */
  sendAt: Date | null;
  /** Why the last try failed. */
  problem: SmsProblem | null;
  mayHaveArrived: boolean;
  isSending: boolean;
  isCancelled: boolean;
  isOver: boolean;
}

export type QueuedReminder = Pick<Reminder, 'id' | 'sendAt'>;

export interface Recipient {
  patientName: string;
  patientPhone: string;
  startsAt: Date;
  moved: boolean;
}

/** A try that has not reported back after 5 s has died with its process. */
export const REMINDER_COLUMNS = `
  r.id, state, send_at AS "sendAt", problem,
  unanswered_tries > 0 AS "mayHaveArrived",
  (problem IS NULL AND tried_at > now() - interval '5 s') IS TRUE AS "isSending",
  cancelled_at IS NOT NULL AS "isCancelled",
  starts_at <= now() AS "isOver"`;

@Injectable()
export class RemindersRepository {
  constructor(private readonly database: Database) {}

  async get(id: string): Promise<Reminder> {
    const reminder = await this.find(id);
    if (!reminder) throw new NotFoundException('No reminder has this id.');
    return reminder;
  }

  async find(id: string): Promise<Reminder | undefined> {
    const { rows } = await this.database.query<Reminder>(
      `SELECT ${REMINDER_COLUMNS} FROM reminders r JOIN appointments a ON a.id = appointment_id WHERE r.id = $1`,
      [id],
    );
    return rows[0];
  }

  /** Gives nothing if it is sent or replaced. A time that is still ahead gives way to the new one. */
  async markQueued(transaction: Queryable, id: string, sendAt: Date | null): Promise<QueuedReminder | undefined> {
    const { rows } = await transaction.query<QueuedReminder>(
      `UPDATE reminders SET state = 'queued', send_at = CASE WHEN send_at <= now() THEN send_at ELSE $2 END
       WHERE id = $1 AND state <> 'sent' RETURNING id, send_at AS "sendAt"`,
      [id, sendAt],
    );
    return rows[0];
  }

  /** Gives nothing unless the text should still go. The try counts as unanswered until it says otherwise. */
  async beginTry(id: string): Promise<Recipient | undefined> {
    const { rows } = await this.database.query<Recipient>(
      `UPDATE reminders r SET tried_at = now(), problem = NULL, unanswered_tries = unanswered_tries + 1
       FROM appointments a
       WHERE r.id = $1 AND a.id = appointment_id AND state <> 'sent' AND cancelled_at IS NULL AND starts_at > now()
       RETURNING patient_name AS "patientName", patient_phone AS "patientPhone", starts_at AS "startsAt", moved`,
      [id],
    );
    return rows[0];
  }

  async markSent(id: string): Promise<void> {
    await this.database.query(`UPDATE reminders SET state = 'sent' WHERE id = $1`, [id]);
  }

  async markFailed(id: string, problem: SmsProblem): Promise<void> {
    // A `busy` try never began.
    const answered = problem === 'no-reply' || problem === 'busy' ? 0 : 1;
    await this.database.query(
      `UPDATE reminders SET problem = $2, unanswered_tries = unanswered_tries - $3,
         state = CASE WHEN state = 'new' AND $2 = 'number-refused' THEN 'refused' ELSE state END
       WHERE id = $1`,
      [id, problem, answered],
    );
  }
}
