import { causes, read, unlessItThrows } from './causes.js';

/** The first wait that the error or a cause asks for, in milliseconds. A `Response` is read the same way. */
export function retryAfterOf(error: unknown): number | undefined {
  for (const link of causes(error)) {
    const own = read(link, 'retryAfterMs');
    const wait = typeof own === 'number' && own >= 0 ? own : parse(headerOf(link));
    if (wait !== undefined) return wait;
  }
  return undefined;
}

function headerOf(error: unknown): unknown {
  const headers = read(error, 'headers') ?? read(read(error, 'response'), 'headers');
  return typeof read(headers, 'get') === 'function'
    ? unlessItThrows(() => (headers as Headers).get('retry-after'))
    : (read(headers, 'retry-after') ?? read(headers, 'Retry-After'));
}

function parse(header: unknown): number | undefined {
  if (typeof header !== 'string' && typeof header !== 'number') return undefined;
  const text = String(header).trim();
  if (/^\d+(\.\d+)?$/.test(text)) return Math.ceil(Number(text) * 1000);
  // An HTTP date begins with its weekday, and is in GMT even in the old form that does not say so.
  if (!/^(mon|tue|wed|thu|fri|sat|sun)/i.test(text)) return undefined;
  const date = Date.parse(text.endsWith('GMT') ? text : `${text} GMT`);
  return Number.isNaN(date) ? undefined : Math.max(date - Date.now(), 0);
}
