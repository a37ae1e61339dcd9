// Times are shown and typed in the clinic's zone, wherever the browser is.
const DAY = 86_400_000;
let timeZone;

export function useTimeZone(zone) {
  timeZone = zone;
}

export function formatTime(time) {
  return new Date(time).toLocaleString('en-GB', { dateStyle: 'medium', timeStyle: 'short', timeZone });
}

/** What the clinic's clocks show then, for a datetime-local field. Swedish dates are written in ISO's order. */
export function toField(time) {
  return new Date(time).toLocaleString('sv-SE', { dateStyle: 'short', timeStyle: 'short', timeZone }).replace(' ', 'T');
}

/** Gives `time` or `mistake`. Of a time that the clocks show twice, it gives the first. */
export function fromField(value) {
  if (!value) return { mistake: 'Enter a full date and time.' };
  if (!/^2\d{3}-/.test(value)) return { mistake: 'Check the year, and write it with four digits.' };

  const asUtc = Date.parse(`${value}Z`);
  const offsets = [asUtc - DAY, asUtc + DAY].map((time) => Date.parse(`${toField(time)}Z`) - time);
  const time = offsets.map((offset) => new Date(asUtc - offset)).find((time) => toField(time) === value);
  return time ? { time } : { mistake: 'The clocks go forward then, so there is no such time.' };
}

export function tomorrowMorning() {
  const today = toField(Date.now()).slice(0, 10);
  return `${new Date(Date.parse(today) + DAY).toISOString().slice(0, 10)}T09:30`;
}
