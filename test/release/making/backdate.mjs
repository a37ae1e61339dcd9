// Loaded with `node --import`. Sets the process's clock two years back, so that a new sample is already as old as it
// will be one day: what was due is overdue, and what had succeeded is past its retention.
const TWO_YEARS_MS = 2 * 365 * 24 * 3_600_000;
const realNow = Date.now;
const now = () => realNow() - TWO_YEARS_MS;

Date.now = now;
globalThis.Date = new Proxy(Date, {
  construct: (target, args, newTarget) => Reflect.construct(target, args.length > 0 ? args : [now()], newTarget),
});

// A failed job keeps its stack trace, which would put this machine's paths into the sample.
Error.stackTraceLimit = 0;
