import { Injectable } from '@nestjs/common';
import { Job, Recurring } from 'nestjs-resilience-starter/jobs';
import { Database } from '../database/database.js';
import { Locale } from '../locale/locale.js';
import { IS_AT_PROVIDER, IS_SENDING, MAY_BE_OUT_OF_ORDER } from '../reminders/reminders.repository.js';
import type { SmsProblem } from '../sms/sms.problem.js';

export interface Call {
  id: string;
  reminderId: string;
  patientName: string;
  patientPhone: string;
  startsAt: Date;
  reason: SmsProblem | 'out-of-order' | 'overdue' | 'not-asked';
  mayHoldOldTime: boolean;
}

const END_OF_TODAY = `(date_trunc('day', now() AT TIME ZONE $1) + interval '1 day') AT TIME ZONE $1`;

/** The first that fits, or null for a patient who needs no call. */
const REASON = `CASE
  WHEN ${MAY_BE_OUT_OF_ORDER} THEN 'out-of-order'
  WHEN state = 'sent' THEN NULL
  WHEN problem = 'number-refused' THEN problem
  WHEN unanswered_tries > 0 AND NOT ${IS_AT_PROVIDER} THEN 'no-reply'
  WHEN due_at > now() THEN NULL -- its job has yet to try
  WHEN problem IS NOT NULL THEN problem
  WHEN due_at < now() - interval '1 min' THEN 'overdue' -- its job is stuck or gone
  WHEN state = 'new' AND wanted_now AND NOT ${IS_SENDING} THEN 'overdue' -- its request died
  WHEN state = 'new' AND a.id IN (SELECT appointment_id FROM calls) AND starts_at < ${END_OF_TODAY} THEN 'not-asked'
END`;

/** The patients whom no text has reached, for the front desk to phone. */
@Injectable()
export class CallListService {
  constructor(
    private readonly database: Database,
    private readonly locale: Locale,
  ) {}

  /** Read from the reminders each time, so a patient is listed as soon as a text fails, and drops off once reached. */
  async stillToCall(): Promise<Call[]> {
    const { rows } = await this.database.query<Call>(
      `SELECT a.id, r.id AS "reminderId", patient_name AS "patientName", patient_phone AS "patientPhone",
              starts_at AS "startsAt", ${REASON} AS reason, moved AND told_before AS "mayHoldOldTime"
       FROM appointments a JOIN reminders r ON r.appointment_id = a.id
       WHERE starts_at > now() AND cancelled_at IS NULL AND phoned_at IS NULL AND ${REASON} IS NOT NULL
       ORDER BY starts_at, a.id`,
      [this.locale.timeZone],
    );
    return rows;
  }

  /**
   * Nothing fails for a patient whose reminder nobody has asked for, so the day's are added each morning. It runs once
   * however many clinics there are, and if none ran at seven, when the first one starts.
   */
  @Recurring({ id: 'call-list', cron: '0 7 * * *', timeZone: '${app.time-zone}' })
  @Job({ name: 'Make the call list of %0' })
  async make(tick: string): Promise<void> {
    await this.database.query(
      `INSERT INTO calls (appointment_id)
       SELECT a.id FROM appointments a JOIN reminders r ON r.appointment_id = a.id
       WHERE starts_at >= $2 AND starts_at < ${END_OF_TODAY} AND state = 'new'
       ON CONFLICT DO NOTHING`,
      [this.locale.timeZone, tick],
    );
  }
}
