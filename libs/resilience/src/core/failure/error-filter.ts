import { listOf, type Rule } from '../options/rules.js';
import { causes, propertyOf, unlessItThrows } from './causes.js';
import type { Classifiers } from './classifier.js';
import { failureOf } from './classify.js';
import { type FailureKind, isTransient } from './failure.js';
import { fits, type Test } from './rules.js';
import { recognize, statusOf } from './shapes.js';
import { couldBeThrownAs, isStandIn } from './stand-ins.js';

function ofKind(...kinds: FailureKind[]): Test {
  return (error) => kinds.some((kind) => kind === recognize(error)?.kind);
}

/** The Java exceptions that Spring configs list most, as the Node errors that mean the same. */
const JAVA_NAMES: Readonly<Record<string, Test>> = {
  'java.net.ConnectException': ofKind('connect'),
  'java.net.SocketTimeoutException': ofKind('socket-timeout'),
  'java.io.IOException': ofKind('connect', 'connection-lost', 'socket-timeout'),
  'java.util.concurrent.TimeoutException': ofKind('timeout', 'socket-timeout'),
  'org.springframework.dao.TransientDataAccessException': ofKind('database'),
  'org.springframework.web.client.HttpServerErrorException': (error) => (statusOf(error) ?? 0) >= 500,
};

/** The test for a Java name, written with or without its package. */
function javaTest(name: string): Test | undefined {
  return Object.entries(JAVA_NAMES).find(([full]) => full === name || full.endsWith(`.${name}`))?.[1];
}

/** An error class; a class name, `name` or `code`; or the word `transient`. */
export type ErrorMatcher = string | (abstract new (...args: never[]) => unknown);

/** One entry of an error list. A dotted name that we do not know would never match, so it is refused. */
export const errorMatcher: Rule<ErrorMatcher> = {
  expected: `an error's class, name or code, the word transient, or one of ${Object.keys(JAVA_NAMES).join(', ')}`,
  read(value) {
    if (typeof value === 'function') return value.prototype ? (value as ErrorMatcher) : undefined;
    // YAML reads a code such as 40001 as a number.
    const name = typeof value === 'string' || typeof value === 'number' ? String(value).trim() : '';
    return name !== '' && (!name.includes('.') || Object.hasOwn(JAVA_NAMES, name)) ? name : undefined;
  },
};

export const errorMatchers = listOf(errorMatcher, `a list in which each entry is ${errorMatcher.expected}`);

/** Matches errors against a list, along `cause` and `errors[]`. */
export class ErrorFilter {
  readonly isEmpty: boolean;
  /** All but `transient` and `Error`, which are too broad to name an error. */
  private readonly named: ErrorMatcher[];
  private readonly isNamed: Test;
  private readonly isListed: Test;

  constructor(private readonly list: readonly ErrorMatcher[] = []) {
    const entries = list.filter((entry) => entry !== 'transient').map((entry) => (entry === Error ? 'Error' : entry));
    this.isEmpty = list.length === 0;
    this.named = entries.filter((entry) => entry !== 'Error');
    this.isNamed = fits(this.named.map(testFor));
    this.isListed = entries.includes('Error') ? fits([this.isNamed, ofClass('Error')]) : this.isNamed;
  }

  matches(error: unknown, classifiers?: Classifiers): boolean {
    if (this.isEmpty) return false;
    if (this.list.includes('transient') && isTransient(failureOf(error, classifiers))) return true;
    return causes(error).some(this.isListed);
  }

  /** For a list of the errors to act on: it takes all when empty, and an injected fault that stands in for an entry. */
  selects(error: unknown, classifiers?: Classifiers, method?: string): boolean {
    if (this.isEmpty || this.matches(error, classifiers)) return true;
    if (!isStandIn(error, method)) return false;
    // A Java name goes by the error's shape, which the fault has.
    const own = this.named.filter((entry) => typeof entry !== 'string' || !javaTest(entry));
    return own.some((entry) => couldBeThrownAs(error, entry, classifiers));
  }

  /** Whether the list asks for this very error, as it must for a permanent one or a refusal: not for what that wraps. */
  names(error: unknown): boolean {
    return causes(error, recognize).some(this.isNamed);
  }
}

function testFor(matcher: ErrorMatcher): Test {
  if (typeof matcher !== 'string') return (error) => unlessItThrows(() => error instanceof matcher) === true;
  const isCode: Test = (code) => (typeof code === 'number' ? String(code) : code) === matcher;
  return fits([{ name: matcher }, { code: isCode }, ofClass(matcher), javaTest(matcher) ?? []]);
}

// A proxy can make up prototypes without end.
const DEEPEST_CLASS = 100;

function ofClass(name: string): Test {
  return (error) => {
    for (let link = error, depth = 0; link && depth < DEEPEST_CLASS; depth++) {
      if (propertyOf(link, 'constructor', 'name') === name) return true;
      link = unlessItThrows((): unknown => Object.getPrototypeOf(link));
    }
    return false;
  };
}

interface ErrorLists {
  readonly includes?: readonly ErrorMatcher[] | undefined;
  readonly excludes?: readonly ErrorMatcher[] | undefined;
}

/** The errors that a retry, a job or a fallback acts on. */
export class ErrorSelection {
  private readonly includes: ErrorFilter;
  private readonly excludes: ErrorFilter;

  constructor(
    lists: ErrorLists,
    /** Kinds that are left out unless `includes` names them. Default: those that no retry can mend. */
    private readonly onlyIfNamed: readonly FailureKind[] = ['permanent', 'refusal'],
  ) {
    this.includes = new ErrorFilter(lists.includes);
    this.excludes = new ErrorFilter(lists.excludes);
  }

  has(error: unknown, classifiers?: Classifiers, method?: string): boolean {
    if (this.excludes.matches(error, classifiers)) return false;
    if (this.onlyIfNamed.includes(failureOf(error, classifiers).kind)) return this.includes.names(error);
    return this.includes.selects(error, classifiers, method);
  }
}
