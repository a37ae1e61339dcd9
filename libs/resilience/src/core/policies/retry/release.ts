import type { Readable } from 'node:stream';
import { propertyOf, unlessItThrows } from '../../failure/causes.js';

const ignore = (): void => {};

/** Lets go of the unread body of a response that nobody will see, or its socket stays taken. */
export function releaseBody(discarded: unknown): void {
  // Node's `http` gives the stream itself, `fetch` and undici a `body`, axios `data`; an error may carry any of them.
  for (const response of [discarded, propertyOf(discarded, 'response')]) {
    for (const stream of [response, propertyOf(response, 'body'), propertyOf(response, 'data')]) {
      unlessItThrows(() => close(stream));
    }
  }
}

function close(stream: unknown): void {
  // A stream that somebody reads is locked, and refuses.
  if (hasMethod(stream, 'getReader')) (stream as ReadableStream).cancel().catch(ignore);
  else if (hasMethod(stream, 'unpipe')) (stream as Readable).on('error', ignore).destroy();
}

function hasMethod(value: unknown, name: string): boolean {
  return typeof propertyOf(value, name) === 'function';
}
