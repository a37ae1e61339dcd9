import type { IncomingMessage, Server, ServerResponse } from 'node:http';
import { Logger, ServiceUnavailableException } from '@nestjs/common';
import type { AbstractHttpAdapter } from '@nestjs/core';
import { HANDLED_HEADER } from '../core/failure/clients/http.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import type { OpenRoutes } from '../management/open-routes.js';
import { isClosed, raw } from './http-errors.js';

const REFUSAL = { statusCode: 503, message: 'Service Unavailable' };
/** A poll of socket.io waits for as long as its client is connected. */
const LONG_POLL = /[?&]EIO=\d/;

/** Has a shutdown wait for the HTTP requests that came before the end of its delay, and refuses the later ones. */
export class RunningRequests {
  /** A handler may outlast its response, when its client has gone, and a response its handler. */
  handlers = 0;
  private responses = 0;
  private hasDrained = false;
  private readonly admitted = new WeakSet<ServerResponse>();
  private adapter: AbstractHttpAdapter | undefined;

  constructor(
    private readonly shutdown: Shutdown,
    private readonly openRoutes: OpenRoutes,
  ) {
    shutdown.onDrain(() => this.drain());
  }

  /** Must come before Nest mounts the routes. */
  mount(adapter: AbstractHttpAdapter, propagates: boolean): void {
    this.adapter = adapter;
    const middleware = (request: IncomingMessage, response: ServerResponse, next: () => void): void => {
      if (this.admit(raw(response)) || this.openRoutes.endpointFor(request)) return next();
      if (propagates) raw(response).setHeader(HANDLED_HEADER, 'no');
      adapter.reply(response, REFUSAL, REFUSAL.statusCode);
    };
    if (adapter.getType() === 'fastify') adapter.getInstance().addHook('onRequest', middleware);
    else adapter.use(middleware);
  }

  /** A request may take long to reach the middleware: its body is read first, and load shedding may queue it. */
  onApplicationBootstrap(): void {
    // Not sooner, since load shedding takes over the listeners that it finds.
    const server: Partial<Server> | undefined = this.adapter?.getHttpServer();
    server?.prependListener?.('request', ({ url = '' }, response) => {
      if (!LONG_POLL.test(url)) this.admit(response);
    });
  }

  /** Nothing counts a request that is still in its guards when its client goes, so the app may have closed its pools. */
  refuseIfTooLate(response: ServerResponse): void {
    if (this.hasDrained && this.admitted.has(raw(response))) throw new ServiceUnavailableException();
  }

  private admit(response: ServerResponse): boolean {
    if (this.admitted.has(response)) return true;
    if (this.shutdown.isRefusing) return false;

    this.admitted.add(response);
    // A pipelined response waits for its socket, and never closes if the client goes before that.
    if (response.socket === null) response.once('socket', () => this.countUntilEnded(response));
    else if (!isClosed(response)) this.countUntilEnded(response);
    return true;
  }

  private countUntilEnded(response: ServerResponse): void {
    let hasEnded = false;
    const end = (): void => {
      if (!hasEnded) this.responses--;
      hasEnded = true;
    };
    this.responses++;
    // The response that a serverless adapter makes never closes.
    response.on('finish', end).on('close', end);
  }

  private async drain(): Promise<void> {
    const count = (): number => Math.max(this.handlers, this.responses);
    await this.shutdown.waitWhile(() => count() > 0);
    this.hasDrained = true;
    if (count() > 0) new Logger('Resilience').warn(`shutdown.grace is over: closing ${count()} unfinished request(s)`);
  }
}
