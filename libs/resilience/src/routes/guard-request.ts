import { type ExecutionContext, HttpException } from '@nestjs/common';
import type { Pipeline } from '../core/index.js';
import { rawResponse } from './http-errors.js';

/** Nobody will read this answer. As an `HttpException` it stays out of the error log; 499 is nginx's code for it. */
const CLIENT_GONE = new HttpException('The client closed the request.', 499);

/** A client that disconnects ends a wait, but never a running handler, which may be halfway through a write. */
export async function guardRequest<T>(
  pipeline: Pipeline,
  context: ExecutionContext,
  handle: () => Promise<T>,
): Promise<T> {
  const response = rawResponse(context);
  const stop = new AbortController();
  let isRunning = false;
  let isClientGone = false;

  function onClose(): void {
    isClientGone = true;
    if (!isRunning) stop.abort(CLIENT_GONE);
  }

  async function attempt(): Promise<T> {
    isRunning = true;
    try {
      return await handle();
    } catch (error) {
      isRunning = false;
      if (isClientGone || response.headersSent) stop.abort(error);
      throw error;
    }
  }

  if (response.destroyed) onClose();
  else response.on('close', onClose);
  try {
    return await pipeline.execute(attempt, { signal: stop.signal });
  } finally {
    response.off('close', onClose);
  }
}
