import type { IncomingMessage, ServerResponse } from 'node:http';
import { createBullBoard } from '@bull-board/api';
import { requeueFailed } from '../bullmq/requeue-failed.js';
import { AdaptedServer } from './adapted-server.js';
import { checkAction } from './check-action.js';
import { LaneView } from './lane-view.js';
import type { DashboardSource } from './source.js';

const RETRY_ALL = '/api/queues/:queueName/retry/:queueStatus';

type RetryAllRequest = { params: { queueName: string; queueStatus: string } };

/** bull-board, with a queue for each lane, and a Retry all that does what the scheduler does. */
export class Board {
  private readonly server: AdaptedServer;
  private readonly board: ReturnType<typeof createBullBoard>;
  private readonly views = new Map<string, LaneView>();

  constructor(private readonly source: DashboardSource) {
    this.server = new AdaptedServer().setBasePath(source.settings.dashboard.path) as AdaptedServer;
    // Ahead of bull-board's own route, which would run the uncertain jobs again.
    this.server
      .getRouter()
      .put(RETRY_ALL, (request: RetryAllRequest, response: ServerResponse) => this.retryAll(request, response));
    this.board = createBullBoard({
      // The server adapter may bring its own copy of the API package, whose types then count as different.
      serverAdapter: this.server as never,
      queues: [],
      options: {
        // Only the English texts say what the actions do here. It cannot see a worker on every store.
        uiConfig: { boardTitle: 'Jobs', locale: { lng: 'en-US' }, showWorkers: false },
        handlerHooks: { before: ({ route, request }) => checkAction(route, request.body) },
      },
    });
  }

  async serve(request: IncomingMessage, response: ServerResponse): Promise<void> {
    if (!request.url?.includes('/static/')) await this.addNewLanes();
    this.server.getRouter()(request, response);
  }

  private async addNewLanes(): Promise<void> {
    const { store } = this.source;
    for (const lane of await store.use(() => store.lanes.all())) {
      if (this.views.has(lane)) continue;
      const view = await store.use(async (queue) => new LaneView(lane, queue, this.source), lane);
      this.views.set(lane, view);
      this.board.addQueue(view);
    }
  }

  private async retryAll({ params }: RetryAllRequest, response: ServerResponse): Promise<void> {
    const view = [...this.views.values()].find((one) => one.getName() === params.queueName);
    if (!view || params.queueStatus !== 'failed')
      return answer(response, 400, { error: 'Only failed jobs can be retried.' });
    try {
      const { requeued, left } = await requeueFailed(this.source.store, view.lane);
      answer(response, 200, { retried: requeued, skipped: left });
    } catch (error) {
      answer(response, 503, { error: (error as Error).message });
    }
  }
}

function answer(response: ServerResponse, status: number, body: object): void {
  response.writeHead(status, { 'Content-Type': 'application/json; charset=utf-8' });
  response.end(JSON.stringify(body));
}
