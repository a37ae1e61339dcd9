import {
  type CallHandler,
  ConflictException,
  type ExecutionContext,
  type HttpException,
  InternalServerErrorException,
  type NestInterceptor,
  ServiceUnavailableException,
  UnprocessableEntityException,
} from '@nestjs/common';
import { finalize, NEVER, Observable, throwError } from 'rxjs';
import { callerOf } from '../core/engine/caller.js';
import { scopeStorage } from '../core/engine/scope.js';
import type { BoundedLog } from '../events/bounded-log.js';
import type { Metrics } from '../metrics/metrics.js';
import { isClosed } from '../routes/http-errors.js';
import { handlerName } from '../transports/policy-reply.js';
import { type Answer, nodeResponseOf, replay, type Reply, type WatchReply } from './answers.js';
import { Claim, type Claims } from './claims.js';
import { HandlerRun, keylessRun } from './handler-run.js';
import { type IdempotentRoute, idempotentRouteOf, requestStorage, type TiedRequest } from './idempotent.decorator.js';
import type { TakenKey } from './key-store.js';
import { identify, type Request } from './keyed-request.js';

const OUTCOMES = ['ran', 'replayed', 'in_progress', 'mismatch', 'not_kept', 'unknown', 'store_down'] as const;
type Outcome = (typeof OUTCOMES)[number];

/** Requests by outcome, for each handler's `Class.method`. */
export class OutcomeCounts {
  private readonly counts = new Map<string, Map<Outcome, number>>();

  constructor(handlers: string[], metrics: Metrics) {
    for (const handler of handlers) this.counts.set(handler, new Map(OUTCOMES.map((outcome) => [outcome, 0])));
    const help = 'Requests with an Idempotency-Key, by what became of them.';
    metrics.counter('resilience_idempotent_requests_total', help, ['handler', 'outcome'], () =>
      [...this.counts].flatMap(([handler, counts]) =>
        Array.from(counts, ([outcome, count]) => [{ handler, outcome }, count] as const),
      ),
    );
  }

  add(handler: string, outcome: Outcome): void {
    const counts = this.counts.get(handler);
    counts?.set(outcome, counts.get(outcome)! + 1);
  }
}

interface Exchange {
  readonly request: Request;
  readonly reply: Reply;
  readonly route: IdempotentRoute;
  /** `Class.method` */
  readonly handler: string;
}

/** Takes a request's key before its handler runs, or answers it with what became of the first one. */
export class IdempotentInterceptor implements NestInterceptor {
  constructor(
    private readonly service: string,
    private readonly claims: Claims,
    private readonly watchReply: WatchReply,
    private readonly counts: OutcomeCounts,
    private readonly log: BoundedLog,
  ) {}

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> | Promise<Observable<unknown>> {
    const route = context.getType() === 'http' ? idempotentRouteOf(context.getHandler()) : undefined;
    if (!route) return next.handle();

    const [request, reply] = context.getArgs<[Request, Reply]>();
    if (route.required === false && request.headers['idempotency-key'] === undefined) {
      return handleIn(keylessRun(route), next);
    }
    return this.admit({ request, reply, route, handler: handlerName(context) }, next);
  }

  private async admit(exchange: Exchange, next: CallHandler): Promise<Observable<unknown>> {
    const { request, reply, route, handler } = exchange;
    const keyed = await identify(request, this.service, route);
    reply.header('Idempotency-Key', String(request.headers['idempotency-key']));

    const claim = await this.claims.take(keyed).catch((cause: unknown) => {
      this.counts.add(handler, 'store_down');
      reply.header('Retry-After', '1');
      throw new ServiceUnavailableException('The Idempotency-Key cannot be checked now.', { cause });
    });
    if (claim instanceof Claim) return this.runFirst(exchange, claim, next);

    const refusal = refusalOf(claim, keyed.fingerprint, reply);
    this.counts.add(handler, refusal?.outcome ?? 'replayed');
    if (refusal?.outcome === 'unknown') this.logUnknown(exchange);
    if (refusal) throw refusal.error;

    const answer: Answer = JSON.parse(claim.answer!);
    reply.header('Idempotent-Replayed', 'true');
    if (answer.status >= 400) reply.header('x-should-retry', 'false');
    replay(reply, answer);
    // A value or an error would have Nest answer a second time.
    return NEVER;
  }

  private logUnknown({ request, handler }: Exchange): void {
    const key = JSON.stringify(request.headers['idempotency-key']);
    const message = `${handler}: the outcome of the request with the Idempotency-Key ${key} is unknown`;
    this.log.write({ level: 'warn', context: 'Idempotency', source: handler, message, fields: { handler } });
  }

  private runFirst({ reply, route, handler }: Exchange, claim: Claim, next: CallHandler): Observable<unknown> {
    const run = new HandlerRun(route, handler);
    this.watchReply(reply, (answer) => {
      const isFreed = run.conclude(answer.status);
      return this.claims.settle(claim, isFreed ? undefined : JSON.stringify(answer));
    });

    // The store may have taken the rest of the request's time.
    const caller = callerOf(scopeStorage.getStore());
    const hasExpired = caller?.departure() === 'deadline';
    if (!hasExpired) this.counts.add(handler, 'ran');
    const result = hasExpired ? throwError(() => caller.refuse('deadline')) : handleIn(run, next);

    const response = nodeResponseOf(reply);
    let hasEnded = false;
    claim.isAbandoned = () => hasEnded && isClosed(response);
    return result.pipe(finalize(() => (hasEnded = true)));
  }
}

function handleIn(request: TiedRequest, next: CallHandler): Observable<unknown> {
  return new Observable((subscriber) => requestStorage.run(request, () => next.handle().subscribe(subscriber)));
}

/** Undefined when the repeat can have the first answer. */
function refusalOf(
  { fingerprint, answer, isHeld }: TakenKey,
  ownFingerprint: string,
  reply: Reply,
): { outcome: Outcome; error: HttpException } | undefined {
  if (fingerprint !== ownFingerprint) {
    const error = new UnprocessableEntityException('This Idempotency-Key has been used for a different request.');
    return { outcome: 'mismatch', error };
  }
  if (answer === undefined && isHeld) {
    const error = new ConflictException('The first request with this Idempotency-Key is still running.');
    return { outcome: 'in_progress', error };
  }

  const first: Answer | undefined = answer && JSON.parse(answer);
  if (first?.body !== undefined) return undefined;

  // A 500, since a caller takes a 4xx for proof that nothing happened.
  reply.header('x-should-retry', 'false');
  const message = first
    ? `The first request with this Idempotency-Key was answered with ${first.status}, and that answer was not kept.`
    : 'The outcome of the first request with this Idempotency-Key is unknown. It may have been carried out.';
  return { outcome: first ? 'not_kept' : 'unknown', error: new InternalServerErrorException(message) };
}
