import { parseDuration } from 'nestjs-resilience-starter';
import * as v from 'valibot';
import type { Locale } from '../locale/locale.js';

const MOST_YEARS_AHEAD = 10;

// The page shows these beside their fields.
const NAME = 'Enter the patient’s name, on one line of up to 200 characters.';
const PHONE = 'That is not a phone number. Check its digits, and start a foreign one with + and its country code.';
const PAST = 'That time has passed. Choose a later one.';
const FAR = `That is more than ${MOST_YEARS_AHEAD} years ahead. Check the year.`;
// Only a program can get these wrong.
const TIME = 'expected a date and time with its zone, such as 2030-01-15T09:30:00Z';
const DURATION = 'expected a duration such as 24h, 90m or 2d';

const NameSchema = v.config(v.pipe(v.string(), v.trim(), v.regex(/^\P{Cc}{1,200}$/u), v.regex(/[^\s\p{Cf}]/u)), {
  message: NAME,
  abortPipeEarly: true,
});

const StartSchema = v.config(
  v.pipe(
    v.string(),
    v.isoTimestamp(),
    v.check(isRealDay),
    v.toDate(),
    v.check((time) => time > new Date(), PAST),
    v.check((time) => time.getUTCFullYear() - new Date().getUTCFullYear() <= MOST_YEARS_AHEAD, FAR),
  ),
  { message: TIME, abortPipeEarly: true },
);

const DurationSchema = v.pipe(v.unknown(), v.transform(parseDuration), v.number(DURATION));

export interface Details {
  patientName: string;
  patientPhone: string;
  startsAt: Date;
}

export interface Booking extends Details {
  /** In milliseconds. */
  remindBefore?: number | null | undefined;
}

export type Change = Partial<Details>;

function detailsIn(locale: Locale): { [Field in keyof Details]: v.GenericSchema<string, Details[Field]> } {
  const readPhone = v.transform((typed: string) => locale.readPhone(typed));
  return {
    patientName: NameSchema,
    patientPhone: v.pipe(v.string(PHONE), readPhone, v.string(PHONE)),
    startsAt: StartSchema,
  };
}

export function bookingSchema(locale: Locale): v.GenericSchema<unknown, Booking> {
  return v.object({ ...detailsIn(locale), remindBefore: v.nullish(DurationSchema) }, (issue) =>
    issue.path ? 'is missing' : 'expected JSON with patientName, patientPhone and startsAt',
  );
}

export function changeSchema(locale: Locale): v.GenericSchema<unknown, Change> {
  return v.partial(
    v.strictObject(detailsIn(locale), (issue) =>
      issue.path ? 'cannot be changed' : 'expected JSON with patientName, patientPhone or startsAt',
    ),
  );
}

/** `Date` would take 30 February as a day in March. */
function isRealDay(timestamp: string): boolean {
  const day = timestamp.slice(0, 10);
  return new Date(day).toJSON() === `${day}T00:00:00.000Z`;
}
