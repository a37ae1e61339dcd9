// An injected fault is thrown around a method, which so has no chance to turn it into an error of the app's own.
// It therefore stands in for those errors where a list asks for them.
import { propertyOf } from './causes.js';
import type { Classifiers } from './classifier.js';
import { failureOf } from './classify.js';
import { isUncertain } from './failure.js';

const standIns = new WeakMap<object, { readonly onlyIn: string | undefined }>();

/** With `onlyIn`, for the lists of that method alone. */
export function standIn(fault: Error, onlyIn?: string): Error {
  standIns.set(fault, { onlyIn });
  return fault;
}

export function isStandIn(error: unknown, method?: string): boolean {
  const mark = standIns.get(error as object);
  return mark !== undefined && (mark.onlyIn === undefined || mark.onlyIn === method);
}

export function isLostReplyStandIn(error: unknown): boolean {
  return isStandIn(error) && failureOf(error).kind === 'connection-lost';
}

/** Whether the method could have thrown the error of this class, name or code in the fault's place. */
export function couldBeThrownAs(fault: unknown, entry: string | object, classifiers?: Classifiers): boolean {
  const listed = failureOf(sampleOf(entry), classifiers);
  if (!isUncertain(listed)) return false;
  // A reply that is lost may also end as a timeout, or as a proxy's 502.
  return isLostReplyStandIn(fault) || listed.kind === 'other' || listed.kind === failureOf(fault).kind;
}

/** No constructor is run, since we do not know its arguments. */
function sampleOf(entry: string | object): object {
  if (typeof entry === 'string') return { name: entry, code: entry };
  return Object.create(propertyOf(entry, 'prototype') as object, { name: { value: propertyOf(entry, 'name') } });
}
