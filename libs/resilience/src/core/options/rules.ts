import { parseDuration } from '../time/duration.js';

/** How one option is read. Numbers and booleans may come as text, as they do from files and placeholders. */
export interface Rule<T> {
  /** Completes "must be …". */
  readonly expected: string;
  /** The value in its one canonical form, which reads as itself; undefined when it is not acceptable. */
  read(value: unknown): T | undefined;
  /** For a list, the rule of its entries. */
  readonly each?: Rule<unknown> | undefined;
}

/** Another spelling of the option that it `means`. */
export interface Alias extends Rule<unknown> {
  readonly means: string;
}

export function alias<T>(means: string, rule: Rule<T>, convert = (value: T): T => value): Alias {
  return {
    means,
    expected: rule.expected,
    each: rule.each,
    read(value) {
      const read = rule.read(value);
      return read === undefined ? undefined : convert(read);
    },
  };
}

/** A list, or comma-separated text. */
export function listOf<T>(each: Rule<T>, expected: string): Rule<T[]> {
  return {
    expected,
    each,
    read(value) {
      const entries: unknown = typeof value === 'string' ? value.split(',') : value;
      const items = Array.isArray(entries) ? entries.map((entry) => each.read(entry)) : undefined;
      return items?.every((item) => item !== undefined) ? items : undefined;
    },
  };
}

export function numberWhere(expected: string, accepts: (value: number) => boolean): Rule<number> {
  return {
    expected,
    read(value) {
      const number = typeof value === 'string' && /^-?\d+(\.\d+)?$/.test(value.trim()) ? Number(value) : value;
      return typeof number === 'number' && accepts(number) ? number : undefined;
    },
  };
}

export function wholeNumber(min: number, max = Infinity): Rule<number> {
  return numberWhere(
    max === Infinity ? `a whole number, ${min} or more` : `a whole number from ${min} to ${max}`,
    (value) => Math.floor(value) === value && value >= min && value <= max,
  );
}

export function numberFrom(min: number): Rule<number> {
  return numberWhere(`a number, ${min} or more`, (value) => value >= min && value < Infinity);
}

export const percentage = numberWhere('a percentage above 0, up to 100', (value) => value > 0 && value <= 100);

export const share: Rule<`${number}%`> = {
  expected: 'a share from 0% to 100%',
  read(value) {
    const match = typeof value === 'string' ? /^(\d+(?:\.\d+)?) ?%$/.exec(value.trim()) : null;
    const percent = Number(match?.[1]);
    return percent <= 100 ? `${percent}%` : undefined;
  },
};

export const duration: Rule<number> = { expected: 'a duration such as 500ms, 2s, 1m or PT5S', read: parseDuration };

export const positiveDuration: Rule<number> = {
  expected: 'a duration above 0, such as 500ms, 2s, 1m or PT5S',
  read: (value) => parseDuration(value) || undefined,
};

export const flag: Rule<boolean> = {
  expected: 'true or false',
  read(value) {
    const word = typeof value === 'string' ? value.trim().toLowerCase() : value;
    if (word === true || word === 'true') return true;
    return word === false || word === 'false' ? false : undefined;
  },
};

export const text: Rule<string> = {
  expected: 'text that is not empty',
  read: (value) => (typeof value === 'string' && value !== '' ? value : undefined),
};

/** One of the words, in any case and with `-` or `_` between its parts. */
export function oneOf<const Word extends string>(...words: Word[]): Rule<Word> & { words: Word[] } {
  const plain = (word: string): string => word.trim().toLowerCase().replaceAll(/[-_]/g, '');
  return {
    words,
    expected: `one of ${words.join(', ')}`,
    read: (value) => words.find((word) => typeof value === 'string' && plain(word) === plain(value)),
  };
}

export function callback<T extends (...args: never[]) => unknown>(): Rule<T> {
  return { expected: 'a function', read: (value) => (typeof value === 'function' ? (value as T) : undefined) };
}

export function objectWhere<T>(expected: string, fits: (value: Partial<T> & object) => unknown = () => true): Rule<T> {
  return { expected, read: (value) => (typeof value === 'object' && value && fits(value) ? (value as T) : undefined) };
}
