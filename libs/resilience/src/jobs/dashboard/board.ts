import type { RequestListener, ServerResponse } from 'node:http';
import { createBullBoard } from '@bull-board/api';
import { BullMQAdapter } from '@bull-board/api/bullMQAdapter';
import { ExpressAdapter } from '@bull-board/express';
import type { Job, Queue } from 'bullmq';
import { requeueFailed } from '../bullmq/requeue-failed.js';
import type { StoreConnection } from '../bullmq/store-connection.js';
import { FORMAT_VERSION, type Payload, readHistory, requeue, type StoredQueue } from '../bullmq/stored-format.js';
import type { JobsSettings } from '../jobs-settings.js';
import type { HistoryEntry } from '../run/history.js';

/** A job is a call to one of the app's methods, so only the app may write one. */
const EDITS_A_JOB = /\/(add|update-data|priority|job-schedulers\/.+)$/;
const RETRY_ALL = '/api/queues/:queueName/retry/:queueStatus';

type RetryAllRequest = { params: { queueName: string; queueStatus: string } };

/** bull-board, showing our stored format to people, with Retry buttons that do what the scheduler does. */
export function createBoard(store: StoreConnection, queue: StoredQueue, settings: JobsSettings): RequestListener {
  const server = new ExpressAdapter().setBasePath(settings.dashboard.path);

  // Ahead of bull-board's own route, which would run the uncertain jobs again.
  server.getRouter().put(RETRY_ALL, ({ params }: RetryAllRequest, response: ServerResponse) => {
    const isOurs = params.queueName === settings.queue && params.queueStatus === 'failed';
    return isOurs ? retryAll(store, response) : answer(response, 400, { error: 'Only failed jobs can be retried.' });
  });

  createBullBoard({
    // The server adapter may bring its own copy of the API package, whose types then count as different.
    serverAdapter: server as never,
    queues: [new QueueView(queue, settings.queue)],
    options: {
      uiConfig: { boardTitle: 'Jobs' },
      handlerHooks: { before: ({ route }) => ({ allow: !EDITS_A_JOB.test(route) }) },
    },
  });
  return server.getRouter();
}

async function retryAll(store: StoreConnection, response: ServerResponse): Promise<void> {
  try {
    const { requeued, left } = await requeueFailed(store);
    answer(response, 200, { retried: requeued, skipped: left });
  } catch (error) {
    answer(response, 503, { error: (error as Error).message });
  }
}

function answer(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'Content-Type': 'application/json; charset=utf-8' });
  response.end(JSON.stringify(body));
}

class QueueView extends BullMQAdapter {
  override readonly allowCompletedRetries = false;

  constructor(
    private readonly storedQueue: StoredQueue,
    private readonly shownName: string,
  ) {
    super(storedQueue as Queue);
    this.setFormatter('data', readablePayload);
  }

  override getName(): string {
    return this.shownName;
  }

  override async getJob(id: string): Promise<Job | undefined> {
    const job = await super.getJob(id);
    return job && withRequeue(job);
  }

  override async getJobLogs(id: string): Promise<string[]> {
    const history = await readHistory(this.storedQueue, id);
    return history.map((entry) => `${entry.at.toJSON()} attempt ${entry.attempt} ${describeOutcome(entry)}`);
  }
}

function readablePayload(payload: Payload): object {
  return payload.version === FORMAT_VERSION ? { ...payload, args: JSON.parse(payload.args) } : payload;
}

function describeOutcome({ outcome, error }: HistoryEntry): string {
  if (outcome === 'isolated') return 'runs alone, in case it is what ends its worker';
  if (outcome === 'succeeded') return 'succeeded, but too late for its lease';
  return `${outcome}: ${error}`;
}

/** bull-board's own retry would leave the attempts spent, and so grant only one more. */
function withRequeue(job: Job): Job {
  return Object.assign(Object.create(job), { toJSON: () => job.toJSON(), retry: () => requeue(job) });
}
