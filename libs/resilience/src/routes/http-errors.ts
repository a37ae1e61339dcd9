import type { ServerResponse } from 'node:http';
import { type ArgumentsHost, Catch, HttpException } from '@nestjs/common';
import { type AbstractHttpAdapter, type ApplicationConfig, BaseExceptionFilter } from '@nestjs/core';
import { throwError } from 'rxjs';
import { otherFilterFor } from '../nest/internals/http-enhancers.js';
import { policyReplyTo } from '../transports/policy-reply.js';

/** A 503 or 504 for one of this library's errors. Any other error stays as it is. */
export function toHttpError(cause: unknown, host: ArgumentsHost): unknown {
  const reply = policyReplyTo(cause);
  if (!reply) return cause;
  if (reply.code === 'TIME_LIMIT_EXCEEDED') return new HttpException('Gateway Timeout', 504, { cause });

  const response = raw(host.switchToHttp().getResponse());
  const seconds = Math.max(Math.ceil((reply.retryAfterMs ?? 0) / 1000), 1);
  if (!response.headersSent) response.setHeader('Retry-After', seconds);
  return new HttpException('Service Unavailable', 503, { cause });
}

/** Node's own response: Express extends it, and Fastify holds it. */
export function raw(response: ServerResponse & { raw?: ServerResponse }): ServerResponse {
  return response.raw ?? response;
}

/** Whether its `close` has come, or is about to. An HTTP/2 response has no `destroyed` of its own. */
export function isClosed(response: ServerResponse & { stream?: { destroyed: boolean } }): boolean {
  return response.destroyed ?? response.stream?.destroyed;
}

/** Matches the errors of another copy of this package too. */
class AnyPolicyError {
  static [Symbol.hasInstance](error: unknown): boolean {
    return policyReplyTo(error) !== undefined;
  }
}

/** Maps what a guard or a middleware throws, which no interceptor sees, and hands it on to the app's own filter. */
@Catch(AnyPolicyError)
export class PolicyErrorFilter extends BaseExceptionFilter {
  constructor(
    adapter: AbstractHttpAdapter,
    private readonly app: ApplicationConfig,
  ) {
    super(adapter);
  }

  override catch(error: unknown, host: ArgumentsHost): unknown {
    const type = host.getType<string>();
    const exception = type === 'http' ? toHttpError(error, host) : error;
    const appFilter = otherFilterFor(this.app, this, exception);
    if (appFilter) return appFilter.catch(exception, host);
    if (type === 'http') return super.catch(exception, host);

    // Nest binds GraphQL's resolvers and request-scoped handlers after the routes, so they get this filter too.
    if (type === 'rpc' || type === 'ws') return throwError(() => ({ status: 'error', ...policyReplyTo(error) }));
    throw error;
  }
}
