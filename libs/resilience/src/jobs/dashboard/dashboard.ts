import type { IncomingMessage, RequestListener, ServerResponse } from 'node:http';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { ExpressAdapter } from '@bull-board/express';
import type { ModuleRef } from '@nestjs/core';
import type { Job, Queue } from 'bullmq';
import { OpenRoutes } from '../../nest/open-routes.js';
import { RESILIENCE_OPTIONS } from '../../nest/tokens.js';
import { JobStoreUnavailableError } from '../base.scheduler.js';
import { logger, type StoreConnection } from '../bullmq/store-connection.js';
import { FORMAT_VERSION, readHistory, requeue, type StoredQueue } from '../bullmq/stored-format.js';
import type { JobsSettings } from '../create-scheduler.js';
import { describeError } from '../storable.js';
import { dashboardGuard } from './dashboard.guard.js';

/** No other site may frame the page to steal a click, and it loads nothing from elsewhere, not even its fonts. */
const POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' data:; frame-ancestors 'none'";

/** A job is a call to one of the app's methods, so only the app may write one. */
const EDITS_A_JOB = /\/(add|update-data|priority|job-schedulers\/.+)$/;

/** Mounts bull-board behind the guard, as a handler that Express and Fastify both take. */
export function mountDashboard(app: ModuleRef, store: StoreConnection, settings: JobsSettings): void {
  const guard = dashboardGuard(settings.dashboard, app.get(RESILIENCE_OPTIONS).authorize);
  let board: RequestListener | undefined;

  async function serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    response.setHeader('Content-Security-Policy', POLICY).setHeader('Cache-Control', 'no-store');
    const refusal = await guard(request);
    if (refusal) return refuse(response, ...refusal);
    board ??= await store.use(async (queue) => createBoard(queue, settings));
    board(request, response);
  }

  app.get(OpenRoutes).use('jobs.dashboard.path', settings.dashboard.path, (request, response) => {
    serve(request, response).catch((error: unknown) => {
      if (error instanceof JobStoreUnavailableError) return refuse(response, 503, error.message);
      logger.warn(`The dashboard refused a request because authorize threw: ${describeError(error)}`);
      refuse(response, 403, 'Not authorized.');
    });
  });
}

function refuse(response: ServerResponse, status: number, message: string): void {
  if (status === 401) response.setHeader('WWW-Authenticate', 'Basic realm="Jobs", charset="UTF-8"');
  response.writeHead(status, { 'Content-Type': 'text/plain; charset=utf-8' }).end(message);
}

function createBoard(queue: StoredQueue, { dashboard, queue: name }: JobsSettings): RequestListener {
  /** Shows our stored format to people, and makes the Retry buttons do what `requeue` does. */
  class Adapter extends BullMQAdapter {
    override readonly allowCompletedRetries = false;
    override getName = (): string => name;
    override getJob = (id: string): Promise<Job | undefined> => super.getJob(id).then((job) => job && withRequeue(job));
    override getJobs: BullMQAdapter['getJobs'] = async (...range) => (await super.getJobs(...range)).map(withRequeue);

    override async getJobLogs(id: string): Promise<string[]> {
      const history = await readHistory(queue, id);
      return history.map(({ at, attempt, outcome, error }) => `${at.toJSON()} attempt ${attempt} ${outcome}: ${error}`);
    }
  }
  const jobs = new Adapter(queue as Queue);
  jobs.setFormatter('data', (data) =>
    data.version === FORMAT_VERSION ? { ...data, args: JSON.parse(data.args) } : data,
  );
  const before = ({ route }: { route: string }): { allow: boolean } => ({ allow: !EDITS_A_JOB.test(route) });
  const server = new ExpressAdapter().setBasePath(dashboard.path);
  const options = { uiConfig: { boardTitle: 'Jobs' }, handlerHooks: { before } };
  // The server adapter may bring its own copy of the API package, whose types then count as different.
  createBullBoard({ serverAdapter: server as never, queues: [jobs], options });
  return server.getRouter();
}

/** bull-board's own retry would leave the attempts spent, and so grant only one more. */
function withRequeue(job: Job): Job {
  return Object.assign(Object.create(job), { toJSON: () => job.toJSON(), retry: () => requeue(job) });
}
