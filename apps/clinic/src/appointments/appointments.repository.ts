import { Injectable, NotFoundException } from '@nestjs/common';
import { Database } from '../database/database.js';
import type { Reminder } from '../reminders/reminders.repository.js';
import type { Booking } from './booking.schema.js';

export interface Appointment extends Booking {
  id: string;
  reminder: Pick<Reminder, 'id' | 'state'>;
}

const SELECT = `
  SELECT a.id, patient_name AS "patientName", patient_phone AS "patientPhone", starts_at AS "startsAt",
         json_build_object('id', r.id, 'state', r.state) AS reminder
  FROM appointments a JOIN reminders r ON r.appointment_id = a.id`;

@Injectable()
export class AppointmentsRepository {
  constructor(private readonly database: Database) {}

  /** The reminder gets its id here, so every later try at sending it has the same idempotency key. */
  async book({ patientName, patientPhone, startsAt }: Booking): Promise<{ id: string }> {
    const { rows } = await this.database.query<{ id: string }>(
      `WITH booked AS (
         INSERT INTO appointments (patient_name, patient_phone, starts_at) VALUES ($1, $2, $3) RETURNING id
       )
       INSERT INTO reminders (appointment_id) SELECT id FROM booked RETURNING appointment_id AS id`,
      [patientName, patientPhone, startsAt],
    );
    return rows[0]!;
  }

  async get(id: string): Promise<Appointment> {
    const { rows } = await this.database.query<Appointment>(`${SELECT} WHERE a.id = $1`, [id]);
    if (!rows[0]) throw new NotFoundException('No appointment has this id.');
    return rows[0];
  }

  async latest(limit?: number): Promise<Appointment[]> {
    const sql = `${SELECT} ORDER BY booked_at DESC LIMIT $1`;
    return (await this.database.query<Appointment>(sql, [limit ?? null])).rows;
  }
}
