import { flag, type Rule } from '../../core/options/rules.js';

/** Text that fits a pattern, without the spaces around it. */
export function textLike(expected: string, pattern: RegExp): Rule<string> {
  return {
    expected,
    read: (value) => (typeof value === 'string' && pattern.test(value.trim()) ? value.trim() : undefined),
  };
}

/** A URL with one of these schemes, each given without its colon. */
export function urlWith(expected: string, ...schemes: string[]): Rule<string> {
  const start = textLike(expected, new RegExp(`^(${schemes.join('|')})://`, 'i'));
  return { expected, read: (value) => (URL.canParse(value as string) ? start.read(value) : undefined) };
}

export const routePath = textLike('a path that begins with /', /^\/[\w\-.~/]*$/);

export const routePathOrFalse: Rule<string | false> = {
  expected: `${routePath.expected}, or false`,
  read: (value) => (flag.read(value) === false ? false : routePath.read(value)),
};
