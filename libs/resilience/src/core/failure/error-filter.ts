import { listOf, type Rule } from '../options/rules.js';
import { causes, propertyOf, unlessItThrows } from './causes.js';
import type { Classifiers } from './classifier.js';
import { failureOf } from './classify.js';
import { type FailureKind, isTransient } from './failure.js';
import type { Test } from './rules.js';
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
function javaTest(name: ErrorMatcher): Test | undefined {
  if (typeof name !== 'string') return undefined;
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

type ErrorList = readonly ErrorMatcher[] | undefined;

/** Whether an entry fits the error, or one that it wraps along `cause` and `errors[]`. */
export function isListed(error: unknown, list: ErrorList = [], classifiers?: Classifiers): boolean {
  return list.some((entry) => {
    if (entry === 'transient') return isTransient(failureOf(error, classifiers));
    return causes(error).some((link) => (isAnyError(entry) ? hasClassNamed(link, 'Error') : isNamedBy(entry, link)));
  });
}

interface Selector {
  readonly classifiers: Classifiers | undefined;
  readonly method?: string;
  /** Kinds that are left out unless `includes` names them. Default: those that no retry can mend. */
  readonly onlyIfNamed?: readonly FailureKind[];
}

/** Whether a policy or a job acts on this error. With no `includes` it takes all. */
export function isSelected(
  error: unknown,
  { includes = [], excludes }: { readonly includes?: ErrorList; readonly excludes?: ErrorList },
  { classifiers, method, onlyIfNamed = ['permanent', 'refusal'] }: Selector,
): boolean {
  if (isListed(error, excludes, classifiers)) return false;

  // `transient` and `Error` are too broad to name an error, and so is a match on what a known error wraps.
  const names = includes.filter((entry) => entry !== 'transient' && !isAnyError(entry));
  if (onlyIfNamed.includes(failureOf(error, classifiers).kind)) {
    return causes(error, recognize).some((link) => names.some((entry) => isNamedBy(entry, link)));
  }

  if (includes.length === 0 || isListed(error, includes, classifiers)) return true;
  // An injected fault stands in for the app's own errors. A Java name goes by the error's shape, which the fault has.
  return (
    isStandIn(error, method) && names.some((entry) => !javaTest(entry) && couldBeThrownAs(error, entry, classifiers))
  );
}

function isAnyError(entry: ErrorMatcher): boolean {
  return entry === Error || entry === 'Error';
}

function isNamedBy(entry: ErrorMatcher, error: unknown): boolean {
  if (typeof entry !== 'string') return unlessItThrows(() => error instanceof entry) === true;
  const code = propertyOf(error, 'code');
  const names = [propertyOf(error, 'name'), typeof code === 'number' ? String(code) : code];
  return names.includes(entry) || hasClassNamed(error, entry) || javaTest(entry)?.(error) === true;
}

// A proxy can make up prototypes without end.
const DEEPEST_CLASS = 100;

function hasClassNamed(error: unknown, name: string): boolean {
  for (let link = error, depth = 0; link && depth < DEEPEST_CLASS; depth++) {
    if (propertyOf(link, 'constructor', 'name') === name) return true;
    link = unlessItThrows((): unknown => Object.getPrototypeOf(link));
  }
  return false;
}
