import * as v from 'valibot';

export const ListSchema = v.object({
  limit: v.optional(v.message(v.pipe(v.string(), v.regex(/^\d{1,9}$/), v.toNumber()), 'expected a whole number')),
  /** The last appointment of the page before. */
  after: v.optional(v.message(v.pipe(v.string(), v.uuid()), 'expected the id of an appointment')),
  search: v.optional(v.message(v.pipe(v.string(), v.regex(/^\P{Cc}{0,200}$/u)), 'expected a name or a phone number')),
});

export type ListQuery = v.InferOutput<typeof ListSchema>;
