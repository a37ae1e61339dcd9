import { Injectable } from '@nestjs/common';
import { Job, Recurring } from 'nestjs-resilience-starter/jobs';
import { Database } from '../database/database.js';
import { Locale } from '../locale/locale.js';

export interface Call {
  id: string;
  patientName: string;
  patientPhone: string;
  startsAt: Date;
}

/** A reminder that is scheduled for later has not failed to reach anyone yet. */
const NOT_REACHED = `state <> 'sent' AND cancelled_at IS NULL AND (send_at IS NULL OR send_at <= now())`;

/** Today's patients whom no text has reached, for the front desk to phone. */
@Injectable()
export class CallListService {
  constructor(
    private readonly database: Database,
    private readonly locale: Locale,
  ) {}

  /** Once each morning, however many clinics run. If none ran at seven, the first to start makes the list. */
  @Recurring({ id: 'call-list', cron: '0 7 * * *', timeZone: '${app.time-zone}' })
  @Job({ name: 'Make the call list of %0' })
  async make(tick: string): Promise<void> {
    await this.database.query(
      `INSERT INTO calls (appointment_id)
       SELECT a.id FROM appointments a JOIN reminders r ON r.appointment_id = a.id
       WHERE starts_at >= $1 AND starts_at < ${endOfDay('$1::timestamptz', '$2')} AND ${NOT_REACHED}
       ON CONFLICT DO NOTHING`,
      [tick, this.locale.timeZone],
    );
  }

  /** Those who have been reached since, or whose appointment has begun or moved to another day, drop off. */
  async stillToCall(): Promise<Call[]> {
    const { rows } = await this.database.query<Call>(
      `SELECT a.id, patient_name AS "patientName", patient_phone AS "patientPhone", starts_at AS "startsAt"
       FROM calls c JOIN appointments a ON a.id = c.appointment_id JOIN reminders r ON r.appointment_id = a.id
       WHERE starts_at > now() AND starts_at < ${endOfDay('now()', '$1')} AND ${NOT_REACHED}
       ORDER BY starts_at, a.id LIMIT 200`,
      [this.locale.timeZone],
    );
    return rows;
  }
}

function endOfDay(time: string, zone: string): string {
  return `(date_trunc('day', ${time} AT TIME ZONE ${zone}) + interval '1 day') AT TIME ZONE ${zone}`;
}
