import type { IncomingHttpHeaders, IncomingMessage, Server, ServerResponse } from 'node:http';
import { type CallHandler, type ExecutionContext, HttpException, type NestInterceptor } from '@nestjs/common';
import type { ApplicationConfig, HttpAdapterHost } from '@nestjs/core';
import type { Observable } from 'rxjs';
import { Caller, type Departure, type Incoming } from '../core/engine/caller.js';
import { callNeverMade } from '../core/engine/policy.error.js';
import { causes } from '../core/failure/causes.js';
import { HANDLED_HEADER, SHOULD_RETRY_HEADER, TIMEOUT_HEADER } from '../core/failure/clients/http.js';
import { systemClock } from '../core/time/clock.js';
import { addOutermostInterceptor } from '../nest/internals/http-enhancers.js';
import { isClosed, raw } from '../routes/http-errors.js';
import type { ProtectedRoutes } from '../routes/protected-routes.js';
import { handlerName } from '../transports/policy-reply.js';
import { handleFor, LONGEST_TIMEOUT_MS, mustNotBeRetried } from './handle-for-caller.js';

/** Follows the deadline and the connection of each HTTP request, and tells its sender whether to retry. */
export class HttpCallers implements NestInterceptor {
  private readonly deadlines = new WeakMap<ServerResponse, number>();

  constructor(
    private readonly adapterHost: HttpAdapterHost,
    private readonly routes: ProtectedRoutes,
    private readonly count: Incoming['count'],
  ) {}

  attach(app: ApplicationConfig): void {
    addOutermostInterceptor(app, this);
  }

  /**
   * A timeout runs from the request's arrival: its body, load shedding and the guards all take time.
   * By now load shedding has taken over the server's other listeners.
   */
  onApplicationBootstrap(): void {
    const server: Partial<Server> | undefined = this.adapterHost.httpAdapter?.getHttpServer();
    server?.prependListener?.('request', ({ headers }, response) => {
      const deadline = deadlineIn(headers);
      if (deadline < Infinity) this.deadlines.set(response, deadline);
    });
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> {
    if (context.getType() !== 'http') return next.handle();
    const { method, headers } = context.getArgByIndex<IncomingMessage>(0);
    const reply = context.getArgByIndex<ServerResponse>(1);
    const response = raw(reply);

    const caller = new Caller({
      deadline: this.deadlines.get(response) ?? deadlineIn(headers),
      isRead: method === 'GET' || method === 'HEAD',
      guardsHandler: (name) =>
        name === handlerName(context) || name === this.routes.interceptorFor(context)?.pipeline.name,
      errorFor,
      count: this.count,
    });
    const onClose = (): void => (response.writableEnded ? caller.end() : caller.hangUp());
    if (isClosed(response)) onClose();
    else response.on('close', onClose);

    return handleFor(caller, next, (error) => {
      if (!response.headersSent) adviseOnRetry(reply, caller, error);
      return error;
    });
  }
}

function adviseOnRetry(reply: ServerResponse, caller: Caller, error: unknown): void {
  const response = raw(reply);
  if (mustNotBeRetried(caller, error)) response.setHeader(SHOULD_RETRY_HEADER, 'false');

  // A handler may have copied the header from a response of its own, to Fastify's reply or to Node's response.
  for (const holder of [reply, response]) holder.removeHeader(HANDLED_HEADER);
  const refusedBy = causes(error).flatMap((link) => callNeverMade(link) ?? []);
  const wasRefused = caller.wasRefused || refusedBy.some((name) => caller.incoming.guardsHandler(name));
  if (wasRefused && !caller.isCommitted) response.setHeader(HANDLED_HEADER, 'no');
}

/** As an `HttpException` it stays out of the error log. 499 is nginx's code for a client that has gone. */
function errorFor(departure: Departure): Error {
  if (departure === 'deadline') return new HttpException('Gateway Timeout', 504);
  return new HttpException('The client closed the request.', 499);
}

function deadlineIn(headers: IncomingHttpHeaders): number {
  const ours = readTimeout(headers[TIMEOUT_HEADER]);
  const connects = readTimeout(headers['connect-timeout-ms']);
  // To Envoy, zero means no timeout.
  const envoys = readTimeout(headers['x-envoy-expected-rq-timeout-ms']) || Infinity;
  const timeout = Math.min(ours, connects, envoys);
  return timeout < Infinity ? systemClock.now() + timeout : Infinity;
}

function readTimeout(header: string | string[] | undefined): number {
  const isWellFormed = typeof header === 'string' && /^\d+$/.test(header);
  return isWellFormed && Number(header) <= LONGEST_TIMEOUT_MS ? Number(header) : Infinity;
}
