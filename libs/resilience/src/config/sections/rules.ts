import { flag, type Rule } from '../../core/options/rules.js';

/** Text that fits a pattern, without the spaces around it. */
export function textLike(expected: string, pattern: RegExp): Rule<string> {
  return {
    expected,
    read(value) {
      if (typeof value !== 'string') return undefined;
      const trimmed = value.trim();
      return pattern.test(trimmed) ? trimmed : undefined;
    },
  };
}

/** A URL with one of these schemes, each given without its colon. */
export function urlWith(expected: string, ...schemes: string[]): Rule<string> {
  const hasScheme = textLike(expected, new RegExp(`^(${schemes.join('|')})://`, 'i'));
  return { expected, read: (value) => (URL.canParse(value as string) ? hasScheme.read(value) : undefined) };
}

/** For a setting that `false` turns off. */
export function orFalse<T>(rule: Rule<T>): Rule<T | false> {
  return {
    expected: `${rule.expected}, or false`,
    read: (value) => (flag.read(value) === false ? false : rule.read(value)),
  };
}

export const routePath = textLike('a path that begins with /', /^\/[\w\-.~/]*$/);

export const routePathOrFalse = orFalse(routePath);

const urlWithHost = urlWith('a postgres:// or redis:// URL', 'postgres', 'postgresql', 'redis', 'rediss');

export const serverUrl: Rule<string> = {
  expected: urlWithHost.expected,
  read: (value) => urlWithHost.read(value) ?? readSocketUrl(value),
};

/** `postgres://app:secret@/db?host=/run/postgresql` has a user and no host, which pg takes and `URL` does not. */
function readSocketUrl(value: unknown): string | undefined {
  if (typeof value !== 'string') return undefined;
  const withHost = value.replace(/^(\s*postgres(?:ql)?:\/\/[^/?#]*@)\//i, '$1host/');
  return urlWithHost.read(withHost) && value.trim();
}
