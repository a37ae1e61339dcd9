import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import type { HttpAdapterHost } from '@nestjs/core';
import type { LoadedConfig } from '../config/load-config.js';
import type { LogLine } from '../core/engine/events.js';
import { HANDLED_HEADER } from '../core/failure/clients/http.js';
import type { Metrics } from '../metrics/metrics.js';
import type { BoundedLog } from '../events/bounded-log.js';
import type { OpenRoutes } from '../management/open-routes.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import { Admission, type Priority } from './admission.js';
import { nodeEventLoop } from './event-loop.js';
import { rankerFor } from './request-paths.js';

const BODY = JSON.stringify({ statusCode: 503, message: 'Service Unavailable' });
const HEADERS = { 'Content-Type': 'application/json; charset=utf-8', 'Content-Length': BODY.length, 'Retry-After': 1 };

const OVERLOADED: LogLine = {
  level: 'warn',
  source: 'load-shedding',
  message: 'Overloaded: answering 503 to the requests that there is no time for',
  fields: {},
};

/**
 * Takes the place of the HTTP server's `request` listeners, and calls them for the requests that are admitted.
 * Middleware would come too late: a refusal would then pay for the framework, and for whatever the app put first.
 */
export class LoadShedding {
  private readonly admission: Admission;
  private forward!: RequestListener;

  constructor(
    private readonly config: LoadedConfig,
    private readonly adapterHost: HttpAdapterHost,
    private readonly routes: OpenRoutes,
    private readonly shutdown: Shutdown,
    metrics: Metrics,
    log: BoundedLog,
  ) {
    this.admission = new Admission(nodeEventLoop, () => log.write(OVERLOADED));
    publishMetrics(metrics, this.admission);
  }

  onModuleInit(): void {
    const server = this.adapterHost.httpAdapter?.getHttpServer() as Server | undefined;
    // A worker may share its config with the web app.
    if (!server) return;

    const { loadShedding, management } = this.config.settings;
    const own = management.port === false ? this.routes.endpoints.map(({ path }) => path) : [];
    const rankOf = rankerFor({ ...loadShedding, own });
    const listeners = server.rawListeners('request');
    this.forward = (request, response) => listeners.forEach((listener) => listener.call(server, request, response));

    server.removeAllListeners('request');
    server.on('request', (request, response) => this.receive(rankOf(request.url ?? ''), request, response));
    server.on('connection', () => this.admission.noteConnection());
    this.shutdown.onDrain(() => this.drain());
  }

  /** While a request waits its body stays unread, so TCP holds back a large one. */
  private receive(priority: Priority | 'exempt', request: IncomingMessage, response: ServerResponse): void {
    if (priority === 'exempt') return this.forward(request, response);
    if (this.admission.tryAdmit(priority)) return this.start(request, response);

    // Without its own, it would start in the async context of another client's request.
    const context = new AsyncResource('WaitingRequest');
    this.admission.enqueue({
      priority,
      since: nodeEventLoop.now(),
      // A listener that was added after ours may have answered.
      isAbandoned: () => hasHungUp(request) || response.headersSent,
      start: () => context.runInAsyncScope(() => this.start(request, response)),
      refuse: () => this.refuse(request, response),
    });
  }

  private start(request: IncomingMessage, response: ServerResponse): void {
    response.on('close', this.admission.noteEnded);
    this.forward(request, response);
  }

  /** Until a shutdown the connection stays open, since a new one would cost more than the refusal. */
  private refuse({ httpVersionMajor }: IncomingMessage, response: ServerResponse): void {
    const closes = this.shutdown.begun.aborted && httpVersionMajor === 1;
    if (this.config.settings.propagation.enabled) response.setHeader(HANDLED_HEADER, 'no');
    response.writeHead(503, closes ? { ...HEADERS, Connection: 'close' } : HEADERS);
    response.end(BODY);
  }

  /** Waits for the requests that wait now. Under steady traffic there is never a moment with none. */
  private drain(): Promise<void> {
    const beganAt = nodeEventLoop.now();
    return this.shutdown.waitWhile(() => this.admission.oldestSince <= beganAt);
  }
}

/** Under HTTP/2 the socket stands for the stream, which for a HEAD is never writable. */
function hasHungUp({ socket, httpVersionMajor }: IncomingMessage): boolean {
  return httpVersionMajor === 2 ? socket.destroyed : !socket.writable;
}

function publishMetrics(metrics: Metrics, admission: Admission): void {
  metrics.counter(
    'resilience_load_shedding_requests_total',
    'Requests that were started, refused with 503, or abandoned by their client while they waited.',
    ['priority', 'outcome'],
    () =>
      Object.entries(admission.counts).flatMap(([priority, outcomes]) =>
        Object.entries(outcomes).map(([outcome, count]) => [{ priority, outcome }, count]),
      ),
  );
  metrics.gauge('resilience_load_shedding_waiting', 'Requests that wait to be started.', [], () => [
    [{}, admission.waiting],
  ]);
  metrics.gauge(
    'resilience_load_shedding_overloaded',
    '1 while requests are being refused for overload.',
    [],
    () => [[{}, Number(admission.isOverloaded)]],
    'max',
  );
}
