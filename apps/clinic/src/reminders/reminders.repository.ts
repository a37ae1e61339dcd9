import { Injectable, NotFoundException } from '@nestjs/common';
import { Database } from '../database/database.js';
import type { Queryable } from '../database/store.js';

export interface Reminder {
  id: string;
  /** `queued`: it has a job. `refused`: it has none, and the provider would not take the number. */
  state: 'new' | 'queued' | 'refused' | 'sent';
  patientName: string;
  patientPhone: string;
  startsAt: Date;
}

@Injectable()
export class RemindersRepository {
  constructor(private readonly database: Database) {}

  async get(id: string): Promise<Reminder> {
    const { rows } = await this.database.query<Reminder>(
      `SELECT r.id, state, patient_name AS "patientName", patient_phone AS "patientPhone", starts_at AS "startsAt"
       FROM reminders r JOIN appointments a ON a.id = r.appointment_id WHERE r.id = $1`,
      [id],
    );
    if (!rows[0]) throw new NotFoundException('No reminder has this id.');
    return rows[0];
  }

  /** Commits the new state and the job together, or neither. Does nothing if it is sent already. */
  markQueued(id: string, storeJob: (transaction: Queryable) => Promise<unknown>): Promise<void> {
    return this.database.transaction(async (transaction) => {
      const { rows } = await transaction.query(
        `UPDATE reminders SET state = 'queued' WHERE id = $1 AND state <> 'sent' RETURNING id`,
        [id],
      );
      if (rows.length > 0) await storeJob(transaction);
    });
  }

  async markSent(id: string): Promise<void> {
    await this.database.query(`UPDATE reminders SET state = 'sent' WHERE id = $1`, [id]);
  }

  async markRefused(id: string): Promise<void> {
    await this.database.query(`UPDATE reminders SET state = 'refused' WHERE id = $1 AND state = 'new'`, [id]);
  }
}
