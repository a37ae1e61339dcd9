import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { createBullBoard } from '@bull-board/api';
import { ExpressAdapter } from '@bull-board/express';
import { Logger } from '@nestjs/common';
import { read } from '../../core/failure/causes.js';
import { tidyPath } from '../../nest/routes/app-routes.js';
import type { StoreConnection } from '../bullmq/store-connection.js';
import type { StoredQueue } from '../bullmq/stored-format.js';
import { JobStoreUnavailableError } from '../job-store.js';
import type { JobsSettings } from '../jobs-settings.js';
import { BoardAdapter } from './board.adapter.js';
import type { DashboardGuard, Refusal } from './dashboard.guard.js';

// No other site may frame the page to steal a click, and the page loads nothing from elsewhere, not even its fonts.
const HEADERS = {
  'Content-Security-Policy':
    "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'",
  'X-Content-Type-Options': 'nosniff',
  'Cache-Control': 'no-store',
};

/** A job's payload is a call to one of the app's methods, so only the app may write one. */
const WRITES_A_PAYLOAD = /\/(add|update-data|job-schedulers\/.+)$/;

/** bull-board behind the guard, as a handler that Express and Fastify can both mount. */
export function dashboard(connection: StoreConnection, settings: JobsSettings, guard: DashboardGuard): RequestListener {
  let board: RequestListener | undefined;

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    for (const [name, value] of Object.entries(HEADERS)) response.setHeader(name, value);
    const refusal = await guard(request);
    if (refusal) return refuse(response, refusal);
    board ??= await connection.use(async (queue) => createBoard(queue, settings));
    board(request, response);
  }

  return (request, response) => {
    serve(request, response).catch((error: unknown) => {
      if (error instanceof JobStoreUnavailableError) return refuse(response, { status: 503, message: error.message });
      new Logger('Jobs').error('The dashboard refused a request whose check threw', read(error, 'stack'));
      refuse(response, { status: 403, message: 'Not authorized.' });
    });
  };
}

function createBoard(queue: StoredQueue, settings: JobsSettings): RequestListener {
  const serverAdapter = new ExpressAdapter().setBasePath(tidyPath(settings.dashboard.path));
  createBullBoard({
    // The adapter may bring its own copy of the API package, whose types then count as different.
    serverAdapter: serverAdapter as never,
    queues: [new BoardAdapter(queue, settings.queue)],
    options: {
      uiConfig: { boardTitle: 'Jobs' },
      handlerHooks: {
        before: ({ route }) =>
          WRITES_A_PAYLOAD.test(route) ? { allow: false, message: 'Only the app adds or edits jobs.' } : undefined,
      },
    },
  });
  return serverAdapter.getRouter().disable('x-powered-by');
}

function refuse(response: ServerResponse, { status, message }: Refusal): void {
  if (status === 401) response.setHeader('WWW-Authenticate', 'Basic realm="Jobs", charset="UTF-8"');
  response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(message);
}
