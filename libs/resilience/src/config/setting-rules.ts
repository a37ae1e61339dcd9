import { duration, flag, listOf, numberWhere, oneOf, type Rule, share } from '../core/options/rules.js';

/** Text that passes a test, without the spaces around it. */
function textWhere(expected: string, accepts: (text: string) => boolean): Rule<string> {
  return { expected, read: (value) => (typeof value === 'string' && accepts(value.trim()) ? value.trim() : undefined) };
}

/** For a setting that `false` turns off. */
export function orFalse<T>(rule: Rule<T>): Rule<T | false> {
  return {
    expected: `${rule.expected}, or false`,
    read: (value) => (flag.read(value) === false ? false : rule.read(value)),
  };
}

export const routePath = textWhere('a path that begins with /', (text) => /^\/[\w\-.~/]*$/.test(text));

export const pathPrefixes = listOf(
  { ...routePath, expected: 'a path that begins with / and has no wildcard or parameter' },
  'a list of paths',
);

export const methodAndPath = textWhere('a method and a path, such as GET /reports/:id', (text) =>
  /^[a-z]+\s+\S+$/i.test(text),
);

export const httpUrl = textWhere('an http:// or https:// URL', (url) => /^https?:\/\//i.test(url) && URL.canParse(url));

export const serverUrl = textWhere('a postgres:// or redis:// URL', (url) => {
  // `postgres://app:secret@/db?host=/run/postgresql` has a user and no host, which pg takes and `URL` does not.
  const withHost = url.replace(/^(postgres(?:ql)?:\/\/[^/?#]*@)\//i, '$1host/');
  return /^(postgres|postgresql|redis|rediss):\/\//i.test(url) && URL.canParse(withHost);
});

// Empty text is neither, so that a missing secret cannot put the jobs on a pod's temporary disk.
export const storeUrl: Rule<string> = {
  expected: `${serverUrl.expected}, or the word embedded`,
  read: (value) => oneOf('embedded').read(value) ?? serverUrl.read(value),
};

export const schemaName = textWhere('up to 63 letters, digits and underscores, with no digit first', (text) =>
  /^[a-z_]\w{0,62}$/i.test(text),
);

export const leaseDuration: Rule<number> = {
  expected: 'a duration from 1s to 1d',
  read(value) {
    const durationMs = duration.read(value) ?? 0;
    return durationMs >= 1000 && durationMs <= 86_400_000 ? durationMs : undefined;
  },
};

const fraction = numberWhere('', (value) => value >= 0 && value <= 1);

export const rate: Rule<number> = {
  expected: 'a share such as 25% or 0.25',
  read(value) {
    const percent = share.read(value);
    return percent ? Number.parseFloat(percent) / 100 : fraction.read(value);
  },
};

// With no zone, each machine would read it in its own.
export const time = textWhere(
  'a time with its zone, such as 2027-01-05T14:30:00Z',
  (text) => /^\d{4}-\d\d-\d\dT.+(Z|[+-]\d\d:\d\d)$/.test(text) && !Number.isNaN(Date.parse(text)),
);
