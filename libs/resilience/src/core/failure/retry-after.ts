import { causes, propertyOf } from './causes.js';
import { askClassifiers, type Classifiers } from './classifier.js';
import { grpcPushbackOf } from './clients/grpc.js';
import { responseHeader, SHOULD_RETRY_HEADER } from './clients/http.js';

const NO_RETRY_HEADERS = [SHOULD_RETRY_HEADER, 'stripe-should-retry'];

/** The first wait that the error or a cause asks for, in milliseconds. A `Response` is read the same way. */
export function retryAfterOf(error: unknown, classifiers: Classifiers = []): number | undefined {
  for (const link of causes(error)) {
    const answer = askClassifiers(classifiers, link);
    const wait = statedWait(answer) ?? waitAskedBy(link);
    if (wait !== undefined) return wait;
  }
  return undefined;
}

/** Whether the other side has said that a retry is of no use, as when its own has given up. */
export function asksForNoRetry(error: unknown): boolean {
  return causes(error).some(
    (link) =>
      grpcPushbackOf(link) === 'never' || NO_RETRY_HEADERS.some((name) => responseHeader(link, name) === 'false'),
  );
}

function waitAskedBy(error: unknown): number | undefined {
  const pushback = grpcPushbackOf(error);
  if (typeof pushback === 'number') return pushback;
  const graphqlExtensions = propertyOf(error, 'extensions');
  return statedWait(error) ?? statedWait(graphqlExtensions) ?? parseHeader(responseHeader(error, 'retry-after'));
}

function statedWait(holder: unknown): number | undefined {
  const wait = propertyOf(holder, 'retryAfterMs');
  return typeof wait === 'number' && wait >= 0 ? wait : undefined;
}

function parseHeader(header: unknown): number | undefined {
  if (typeof header !== 'string' && typeof header !== 'number') return undefined;
  const text = String(header).trim();
  if (/^\d+(\.\d+)?$/.test(text)) return Math.ceil(Number(text) * 1000);
  // An HTTP date begins with its weekday, and is in GMT even in the old form that does not say so.
  if (!/^(mon|tue|wed|thu|fri|sat|sun)/i.test(text)) return undefined;
  const date = Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
  return Number.isNaN(date) ? undefined : Math.max(date - Date.now(), 0);
}
