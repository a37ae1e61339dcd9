import { Injectable, NotFoundException } from '@nestjs/common';
import { Database } from '../database/database.js';
import type { Queryable } from '../database/store.js';
import type { SmsProblem } from '../sms/sms.problem.js';

/** One text, for one time and one number. Its id is the idempotency key of every try at sending it. */
export interface Reminder {
  id: string;
  /** `queued`: it has a job. `refused`: it has none, and the provider would not take the number. */
  state: 'new' | 'queued' | 'refused' | 'sent';
  jobId: string;
  /** Set if its job was scheduled for later. */
  sendAt: Date | null;
  /** Why the last try that has ended failed. */
  problem: SmsProblem | null;
  phonedAt: Date | null;
  /** Someone has asked for it to go now. */
  isWantedNow: boolean;
  /** A try has had no answer, or none yet. */
  mayHaveArrived: boolean;
  /** The patient may have heard of the appointment, by this text, an earlier one or a call. */
  wasTold: boolean;
  /** It is sent, but a text that it replaced may have arrived after it. */
  mayBeOutOfOrder: boolean;
  isAtProvider: boolean;
  /** A try is at the provider, or a request is between two tries. */
  isSending: boolean;
  isCancelled: boolean;
  isOver: boolean;
}

export interface Recipient {
  appointmentId: string;
  patientName: string;
  patientPhone: string;
  startsAt: Date;
  moved: boolean;
}

/** A try that has not reported back after 5 s has died with its process. */
export const IS_AT_PROVIDER = `(tried_at > now() - interval '5 s') IS TRUE`;
export const IS_SENDING = `(${IS_AT_PROVIDER} OR awaited_until > now()) IS TRUE`;
export const WAS_TOLD = `(told_before OR state = 'sent' OR unanswered_tries > 0 OR phoned_at IS NOT NULL)`;
export const MAY_BE_OUT_OF_ORDER = `(state = 'sent' AND moved AND stale_tries > 0)`;

const JOB_ID = 'coalesce(job_id, r.id::text)';

export const REMINDER_COLUMNS = `
  r.id, state, ${JOB_ID} AS "jobId", send_at AS "sendAt", problem, phoned_at AS "phonedAt", wanted_now AS "isWantedNow",
  unanswered_tries > 0 AS "mayHaveArrived",
  ${WAS_TOLD} AS "wasTold",
  ${MAY_BE_OUT_OF_ORDER} AS "mayBeOutOfOrder",
  ${IS_AT_PROVIDER} AS "isAtProvider",
  ${IS_SENDING} AS "isSending",
  cancelled_at IS NOT NULL AS "isCancelled",
  starts_at <= now() AS "isOver"`;

const DROP_STALE_TRY =
  'UPDATE reminders SET stale_tries = stale_tries - 1 WHERE appointment_id = $1 AND stale_tries > 0';

@Injectable()
export class RemindersRepository {
  constructor(private readonly database: Database) {}

  async get(id: string): Promise<Reminder> {
    const reminder = await this.find(id);
    if (!reminder) throw new NotFoundException('No reminder has this id. Its appointment may have changed.');
    return reminder;
  }

  async find(id: string): Promise<Reminder | undefined> {
    const { rows } = await this.database.query<Reminder>(
      `SELECT ${REMINDER_COLUMNS} FROM reminders r JOIN appointments a ON a.id = appointment_id WHERE r.id = $1`,
      [id],
    );
    return rows[0];
  }

  /** Gives the new reminder's id. Whatever still holds the old one, a job or a try, now finds no row. */
  async replace(transaction: Queryable, id: string): Promise<string> {
    const { rows } = await transaction.query<{ id: string }>(
      `UPDATE reminders SET
         told_before = ${WAS_TOLD},
         stale_tries = stale_tries + CASE WHEN state = 'sent' THEN 0 ELSE unanswered_tries END,
         id = DEFAULT, state = DEFAULT, unanswered_tries = 0, problem = NULL,
         job_id = NULL, send_at = NULL, due_at = NULL, tried_at = NULL, awaited_until = NULL, phoned_at = NULL
       WHERE id = $1 RETURNING id`,
      [id],
    );
    return rows[0]!.id;
  }

  /** Gives its job's id, unless it is sent or replaced. A time that is still ahead gives way to the new one. */
  async markQueued(transaction: Queryable, id: string, sendAt: Date | null): Promise<string | undefined> {
    const { rows } = await transaction.query<{ jobId: string }>(
      `UPDATE reminders r SET state = 'queued', due_at = least(due_at, coalesce($2, now())),
         send_at = CASE WHEN send_at <= now() THEN send_at ELSE $2 END
       WHERE id = $1 AND state <> 'sent' RETURNING ${JOB_ID} AS "jobId"`,
      [id, sendAt],
    );
    return rows[0]?.jobId;
  }

  async markWantedNow(id: string): Promise<void> {
    await this.database.query('UPDATE reminders SET wanted_now = true WHERE id = $1', [id]);
  }

  /** So that every desk sees that a request is still trying. It wears off, since the process may die. */
  async markAwaited(id: string, seconds: number): Promise<void> {
    await this.database.query(
      'UPDATE reminders SET wanted_now = true, awaited_until = now() + make_interval(secs => $2) WHERE id = $1',
      [id, seconds],
    );
  }

  /**
   * Gives nothing unless the text should still go. The try counts as unanswered until it says otherwise.
   * Without a key, an unanswered try stops all others, unless both are the job's: that runs again only if it may.
   */
  async beginTry(id: string, { hasKey, isJob }: { hasKey: boolean; isJob: boolean }): Promise<Recipient | undefined> {
    const { rows } = await this.database.query<Recipient>(
      `UPDATE reminders r SET tried_at = now(), is_job_effect = $3 AND NOT $2,
         unanswered_tries = CASE WHEN $2 THEN unanswered_tries + 1 ELSE 1 END
       FROM appointments a
       WHERE r.id = $1 AND a.id = appointment_id AND state <> 'sent' AND cancelled_at IS NULL AND starts_at > now()
         AND ($2 OR unanswered_tries = 0 OR ($3 AND is_job_effect))
       RETURNING a.id AS "appointmentId", patient_name AS "patientName", patient_phone AS "patientPhone",
         starts_at AS "startsAt", moved`,
      [id, hasKey, isJob],
    );
    return rows[0];
  }

  async markSent(id: string, appointmentId: string): Promise<void> {
    const { rows } = await this.database.query(`UPDATE reminders SET state = 'sent' WHERE id = $1 RETURNING id`, [id]);
    if (rows.length > 0) return;

    // It was replaced on its way. If the new text has not left yet, the two are in order.
    await this.database.query(`${DROP_STALE_TRY} AND state <> 'sent' AND unanswered_tries = 0`, [appointmentId]);
  }

  async markFailed(id: string, appointmentId: string, problem: SmsProblem): Promise<void> {
    const wasAnswered = problem !== 'no-reply';
    const { rows } = await this.database.query(
      `UPDATE reminders SET problem = $2, tried_at = NULL, unanswered_tries = unanswered_tries - $3,
         state = CASE WHEN state = 'new' AND $2 = 'number-refused' THEN 'refused' ELSE state END
       WHERE id = $1 RETURNING id`,
      [id, problem, Number(wasAnswered)],
    );
    // It was replaced on its way and then refused, so it cannot arrive late.
    if (rows.length === 0 && wasAnswered) await this.database.query(DROP_STALE_TRY, [appointmentId]);
  }

  async markBusy(id: string): Promise<void> {
    await this.database.query(`UPDATE reminders SET problem = 'busy' WHERE id = $1`, [id]);
  }

  /** The call also puts right whatever an older text says. */
  async markPhoned(id: string): Promise<void> {
    const sql = 'UPDATE reminders SET phoned_at = coalesce(phoned_at, now()), stale_tries = 0 WHERE id = $1';
    await this.database.query(sql, [id]);
  }
}
