import { searchable } from '../appointments/search.js';
import type { Queryable, Store } from './store.js';

/** Append only: a database remembers how many of these it has run. */
const MIGRATIONS = [
  `CREATE TABLE appointments (
     id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
     patient_name text NOT NULL,
     patient_phone text NOT NULL,
     starts_at timestamptz NOT NULL,
     booked_at timestamptz NOT NULL DEFAULT now()
   )`,
  `CREATE INDEX ON appointments (booked_at)`,
  `CREATE TABLE reminders (
     id uuid PRIMARY KEY DEFAULT gen_random_uuid(),
     appointment_id uuid NOT NULL UNIQUE REFERENCES appointments,
     state text NOT NULL DEFAULT 'new' CHECK (state IN ('new', 'queued', 'refused', 'sent'))
   )`,
  `ALTER TABLE appointments
     ADD booking_key text UNIQUE,
     ADD remind_before_ms double precision,
     ADD moved boolean NOT NULL DEFAULT false,
     ADD cancelled_at timestamptz`,
  `ALTER TABLE reminders
     ADD send_at timestamptz,
     ADD tried_at timestamptz,
     ADD unanswered_tries integer NOT NULL DEFAULT 0,
     ADD problem text`,
  `UPDATE reminders SET problem = 'number-refused' WHERE state = 'refused'`,
  `CREATE INDEX ON appointments (booked_at, id)`,
  `DROP INDEX appointments_booked_at_idx`,
  `CREATE INDEX ON appointments (starts_at)`,
  `CREATE TABLE calls (appointment_id uuid PRIMARY KEY REFERENCES appointments)`,
  `ALTER TABLE reminders
     -- Set only where the job does not have the reminder's own id.
     ADD job_id text,
     ADD due_at timestamptz,
     ADD awaited_until timestamptz,
     ADD phoned_at timestamptz,
     ADD wanted_now boolean NOT NULL DEFAULT false,
     ADD is_job_effect boolean NOT NULL DEFAULT false,
     ADD told_before boolean NOT NULL DEFAULT false,
     -- Tries at the reminders that this one replaced, which may still arrive.
     ADD stale_tries integer NOT NULL DEFAULT 0`,
  `UPDATE reminders SET
     job_id = CASE WHEN send_at IS NOT NULL THEN reminders.id || '-scheduled' END,
     due_at = CASE WHEN state = 'queued' THEN coalesce(send_at, booked_at) END,
     tried_at = CASE WHEN problem IS NULL THEN tried_at END,
     wanted_now = CASE WHEN state = 'queued' THEN remind_before_ms IS NULL
                       ELSE problem IS NOT NULL OR unanswered_tries > 0 END,
     told_before = moved AND state <> 'new'
   FROM appointments a WHERE a.id = appointment_id`,
  `ALTER TABLE appointments ADD search_name text`,
  fillSearchNames,
];

async function fillSearchNames(transaction: Queryable): Promise<void> {
  const { rows } = await transaction.query<{ name: string }>('SELECT DISTINCT patient_name AS name FROM appointments');
  const names = rows.map(({ name }) => name);
  await transaction.query(
    `UPDATE appointments SET search_name = plain
     FROM unnest($1::text[], $2::text[]) AS names (name, plain) WHERE patient_name = name`,
    [names, names.map(searchable)],
  );
}

export function migrate(store: Store): Promise<void> {
  return store.transaction(async (transaction) => {
    // Of two clinics that start at once, the second waits here and then finds nothing left to do.
    await transaction.query(`SELECT pg_advisory_xact_lock(hashtext('clinic migrations'))`);
    await transaction.query('CREATE TABLE IF NOT EXISTS clinic_migrations (version integer PRIMARY KEY)');
    const { rows: done } = await transaction.query('SELECT version FROM clinic_migrations');
    for (const [index, migration] of MIGRATIONS.entries()) {
      if (index < done.length) continue;
      await (typeof migration === 'string' ? transaction.query(migration) : migration(transaction));
      await transaction.query('INSERT INTO clinic_migrations VALUES ($1)', [index + 1]);
    }
  });
}
