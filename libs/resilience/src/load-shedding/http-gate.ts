import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, RequestListener, Server, ServerResponse } from 'node:http';
import { HANDLED_HEADER } from '../core/failure/clients/http.js';
import type { Admission } from './admission.js';
import type { RequestPaths } from './request-paths.js';
import type { Priority } from './wait-queue.js';

const BODY = JSON.stringify({ statusCode: 503, message: 'Service Unavailable' });
const HEADERS = { 'Content-Type': 'application/json; charset=utf-8', 'Content-Length': BODY.length, 'Retry-After': 1 };

/**
 * Takes the place of a server's `request` listeners, and calls them for the requests that are admitted.
 * Middleware would come too late: a refusal would then pay for the framework, and for whatever the app put first.
 */
export class HttpGate {
  private readonly listeners: RequestListener[];

  constructor(
    private readonly server: Server,
    private readonly admission: Admission,
    private readonly paths: RequestPaths,
    private readonly shutdownBegun: AbortSignal,
    private readonly propagates: boolean,
  ) {
    this.listeners = server.rawListeners('request') as RequestListener[];
  }

  install(): void {
    this.server.removeAllListeners('request');
    this.server.on('request', (request, response) => this.receive(request, response));
    this.server.on('connection', () => this.admission.noteConnection());
  }

  private receive(request: IncomingMessage, response: ServerResponse): void {
    const rank = this.paths.rankOf(request.url ?? '');
    if (rank === 'exempt') this.forward(request, response);
    else if (this.admission.tryAdmit(rank)) this.start(request, response);
    else this.enqueue(rank, request, response);
  }

  /** The body stays unread, so TCP holds back a large one. */
  private enqueue(priority: Priority, request: IncomingMessage, response: ServerResponse): void {
    // Without its own, it would start in the async context of another client's request.
    const context = new AsyncResource('WaitingRequest');
    this.admission.enqueue({
      priority,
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

  private forward(request: IncomingMessage, response: ServerResponse): void {
    for (const listener of this.listeners) listener.call(this.server, request, response);
  }

  /** Until a shutdown the connection stays open, since a new one would cost more than the refusal. */
  private refuse({ httpVersionMajor }: IncomingMessage, response: ServerResponse): void {
    const closes = this.shutdownBegun.aborted && httpVersionMajor === 1;
    if (this.propagates) response.setHeader(HANDLED_HEADER, 'no');
    response.writeHead(503, closes ? { ...HEADERS, Connection: 'close' } : HEADERS);
    response.end(BODY);
  }
}

/** Under HTTP/2 the socket stands for the stream, which for a HEAD is never writable. */
function hasHungUp({ socket, httpVersionMajor }: IncomingMessage): boolean {
  return httpVersionMajor === 2 ? socket.destroyed : !socket.writable;
}
