import { systemClock } from '../core/time/clock.js';

const MOST_BYTES = 8 * 1024;
const LONGEST_WAIT = 1000;

/** The start of a body, however large, slow or broken the rest is. The rest is dropped. */
export async function readExcerpt({ body }: Response): Promise<string> {
  if (!body) return '';
  const reader: ReadableStreamDefaultReader<Uint8Array> = body.getReader();
  const stop = (): void => void reader.cancel().catch(() => {});
  const timer = systemClock.setTimer(stop, LONGEST_WAIT);
  const decoder = new TextDecoder();
  let text = '';
  for (let room = MOST_BYTES; room > 0;) {
    const chunk = await reader.read().catch(() => undefined);
    if (!chunk?.value) break;
    text += decoder.decode(chunk.value.subarray(0, room), { stream: true });
    room -= chunk.value.length;
  }
  timer.cancel();
  stop();
  return text;
}
