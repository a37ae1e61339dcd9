/** Milliseconds, or text such as `500ms`, `2s`, `1m`, `1h`, `1d` or `PT5S`. */
export type Duration = number | string;

const UNITS = { d: 86_400_000, h: 3_600_000, m: 60_000, s: 1000, ms: 1 };
const AMOUNT = String.raw`(\d+(?:\.\d+)?)`;
const WITH_UNIT = new RegExp(`^${AMOUNT} ?(ms|s|m|h|d)?$`);
const ISO_8601 = new RegExp(`^p(?=.*\\d)(?:${AMOUNT}d)?(?:t(?:${AMOUNT}h)?(?:${AMOUNT}m)?(?:${AMOUNT}s)?)?$`);

/** Milliseconds, or undefined when the value is no duration. */
export function parseDuration(value: unknown): number | undefined {
  const ms = typeof value === 'string' ? parseText(value.trim().toLowerCase()) : value;
  return typeof ms === 'number' && ms >= 0 && ms <= Number.MAX_SAFE_INTEGER ? ms : undefined;
}

function parseText(text: string): number | undefined {
  const [, amount, unit = 'ms'] = WITH_UNIT.exec(text) ?? [];
  if (amount !== undefined) return scale(amount, UNITS[unit as keyof typeof UNITS]);
  const iso = ISO_8601.exec(text);
  if (!iso) return undefined;
  return scale(iso[1], UNITS.d) + scale(iso[2], UNITS.h) + scale(iso[3], UNITS.m) + scale(iso[4], UNITS.s);
}

// Rounded to the microsecond, or 1.1s would be 1100.0000000000002.
function scale(amount: string | undefined, unit: number): number {
  return Math.round(Number(amount ?? 0) * unit * 1000) / 1000;
}

/** For people: `250ms`, `1.5s`, `2m`. */
export function formatDuration(ms: number): string {
  const [unit, size] = Object.entries(UNITS).find(([, size]) => ms >= size) ?? ['ms', 1];
  return `${Number((ms / size).toFixed(2))}${unit}`;
}
