import * as v from 'valibot';

const NAME = 'expected a name of 1 to 200 characters, on one line';
const PHONE = 'expected a phone number such as +15550100001';
const TIME = 'expected a date and time with its zone, such as 2030-01-15T09:30:00Z';

export const BookingSchema = v.object(
  {
    patientName: v.message(v.pipe(v.string(), v.trim(), v.regex(/^\P{Cc}{1,200}$/u)), NAME),
    patientPhone: v.message(
      v.pipe(
        v.string(),
        v.transform((phone) => phone.replace(/[\s().-]/g, '')),
        v.regex(/^\+?\d{7,15}$/),
      ),
      PHONE,
    ),
    startsAt: v.config(v.pipe(v.string(), v.isoTimestamp(), v.check(isRealDay), v.toDate()), {
      message: TIME,
      abortPipeEarly: true,
    }),
  },
  (issue) => (issue.path ? 'is missing' : 'expected JSON with patientName, patientPhone and startsAt'),
);

export type Booking = v.InferOutput<typeof BookingSchema>;

/** `Date` would take 30 February as a day in March. */
function isRealDay(timestamp: string): boolean {
  const day = timestamp.slice(0, 10);
  return day >= '1970' && new Date(day).toJSON() === `${day}T00:00:00.000Z`;
}
