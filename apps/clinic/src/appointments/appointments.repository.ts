import { Injectable, NotFoundException } from '@nestjs/common';
import { Database } from '../database/database.js';
import type { Queryable } from '../database/store.js';
import { Locale } from '../locale/locale.js';
import { type Reminder, REMINDER_COLUMNS } from '../reminders/reminders.repository.js';
import type { Booking, Details } from './booking.schema.js';
import type { ListQuery } from './list.schema.js';
import { namePatterns, phonePatterns, searchable } from './search.js';

export interface Appointment {
  id: string;
  patientName: string;
  patientPhone: string;
  startsAt: Date;
  /** In milliseconds. */
  remindBefore: number | null;
  cancelledAt: Date | null;
  reminder: Reminder;
}

type Row = Omit<Appointment, 'id' | 'reminder'> & Reminder & { appointmentId: string };

const SELECT = `
  SELECT a.id AS "appointmentId", patient_name AS "patientName", patient_phone AS "patientPhone",
         starts_at AS "startsAt", remind_before_ms AS "remindBefore", cancelled_at AS "cancelledAt", ${REMINDER_COLUMNS}
  FROM appointments a JOIN reminders r ON r.appointment_id = a.id`;

@Injectable()
export class AppointmentsRepository {
  constructor(
    private readonly database: Database,
    private readonly locale: Locale,
  ) {}

  async get(id: string): Promise<Appointment> {
    return theOne(await this.database.query<Row>(`${SELECT} WHERE a.id = $1`, [id]));
  }

  /** Makes other changes, and tries at sending, wait for the transaction. */
  async lock(transaction: Queryable, id: string): Promise<Appointment> {
    return theOne(await transaction.query<Row>(`${SELECT} WHERE a.id = $1 FOR UPDATE`, [id]));
  }

  async latest({ limit, after, search = '' }: ListQuery): Promise<Appointment[]> {
    const { rows } = await this.database.query<Row>(
      `${SELECT}
       WHERE ($2::uuid IS NULL OR (booked_at, a.id) < (SELECT booked_at, id FROM appointments WHERE id = $2))
         AND (coalesce(search_name, lower(patient_name)) LIKE ALL ($3) OR patient_phone LIKE ANY ($4))
       ORDER BY booked_at DESC, a.id DESC LIMIT $1`,
      [limit ?? null, after ?? null, namePatterns(search), phonePatterns(search, this.locale.callingCode)],
    );
    return rows.map(toAppointment);
  }

  async insert(transaction: Queryable, booking: Booking): Promise<{ id: string; reminderId: string }> {
    const { patientName, patientPhone, startsAt, remindBefore } = booking;
    const { rows } = await transaction.query<{ id: string; reminderId: string }>(
      `WITH booked AS (
         INSERT INTO appointments (patient_name, search_name, patient_phone, starts_at, remind_before_ms)
         VALUES ($1, $2, $3, $4, $5) RETURNING id
       )
       INSERT INTO reminders (appointment_id) SELECT id FROM booked RETURNING appointment_id AS id, id AS "reminderId"`,
      [patientName, searchable(patientName), patientPhone, startsAt, remindBefore ?? null],
    );
    return rows[0]!;
  }

  async update(transaction: Queryable, id: string, details: Details): Promise<void> {
    await transaction.query(
      `UPDATE appointments
       SET patient_name = $2, search_name = $3, patient_phone = $4, starts_at = $5, moved = moved OR starts_at <> $5
       WHERE id = $1`,
      [id, details.patientName, searchable(details.patientName), details.patientPhone, details.startsAt],
    );
  }

  async cancel(id: string): Promise<void> {
    const sql = 'UPDATE appointments SET cancelled_at = now() WHERE id = $1 AND cancelled_at IS NULL';
    await this.database.query(sql, [id]);
  }
}

function theOne({ rows: [row] }: { rows: Row[] }): Appointment {
  if (!row) throw new NotFoundException('No appointment has this id.');
  return toAppointment(row);
}

function toAppointment(row: Row): Appointment {
  const { appointmentId, patientName, patientPhone, startsAt, remindBefore, cancelledAt, ...reminder } = row;
  return { id: appointmentId, patientName, patientPhone, startsAt, remindBefore, cancelledAt, reminder };
}
