import {
  type CallHandler,
  ConflictException,
  type ExecutionContext,
  InternalServerErrorException,
  type NestInterceptor,
  ServiceUnavailableException,
  UnprocessableEntityException,
} from '@nestjs/common';
import type { AbstractHttpAdapter, ApplicationConfig } from '@nestjs/core';
import { finalize, NEVER, type Observable, throwError } from 'rxjs';
import type { LoadedConfig } from '../config/load-config.js';
import { publicReason } from '../config/public-reason.js';
import { callerOf } from '../core/engine/caller.js';
import { scopeStorage } from '../core/engine/scope.js';
import { SHOULD_RETRY_HEADER } from '../core/failure/clients/http.js';
import type { BoundedLog } from '../events/bounded-log.js';
import type { ReadinessChecks } from '../health/readiness-checks.js';
import type { EmbeddedStore } from '../jobs/api/job-scheduler.js';
import type { Shutdown } from '../lifecycle/shutdown.js';
import type { Startup } from '../lifecycle/startup.js';
import type { Metrics } from '../metrics/metrics.js';
import { addOutermostInterceptor } from '../nest/internals/http-enhancers.js';
import type { ResilienceModuleOptions } from '../nest/module-options.js';
import { isClosed, raw } from '../routes/http-errors.js';
import { SessionPool } from '../stores/postgres/session-pool.js';
import { checkStoreAddress, storeKindOf } from '../stores/store-url.js';
import { handlerName } from '../transports/policy-reply.js';
import { type Answer, fastifyWatcher, replay, type Reply, watchExpress } from './answers.js';
import { Claim, Claims } from './claims.js';
import { HandlerRun } from './handler-run.js';
import { idempotentRouteOf } from './idempotent.decorator.js';
import type { KeyStore, TakenKey } from './key-store.js';
import { identify, type Request } from './keyed-request.js';
import { keysLocationOf, requireKeysUrl } from './keys-table.js';
import { postgresKeyStore } from './postgres.store.js';
import { redisKeyStore } from './redis.store.js';

const OUTCOMES = ['ran', 'replayed', 'in_progress', 'mismatch', 'not_kept', 'unknown', 'store_down'] as const;
type Outcome = (typeof OUTCOMES)[number];

/** Takes a request's key before its handler runs, or answers it with what became of the first one. */
export class Idempotency implements NestInterceptor {
  private readonly claims: Claims;
  private readonly counts = new Map<`${string} ${Outcome}`, number>();
  private watchReply = watchExpress;

  constructor(
    /** Each as `Class.method`. */
    handlers: string[],
    private readonly config: LoadedConfig,
    options: ResilienceModuleOptions,
    embedded: EmbeddedStore | undefined,
    startup: Startup,
    readiness: ReadinessChecks,
    shutdown: Shutdown,
    metrics: Metrics,
    private readonly log: BoundedLog,
  ) {
    const claims = new Claims(openStore(handlers[0]!, config, options, embedded), config.settings.idempotency);
    this.claims = claims;
    // Not sooner, since a start that fails must leave no socket open.
    void startup.finished.then(() => claims.start());
    // An answer may still be on its way to the store when its caller has gone.
    shutdown.onDrain(() => shutdown.waitWhile(() => claims.isBusy));
    readiness.add(function idempotencyStore() {
      const reason = claims.misconfiguration && publicReason(claims.misconfiguration);
      return { idempotencyStore: reason ? { status: 'down', reason } : { status: 'up' } };
    });

    const help = 'Requests with an Idempotency-Key, by what became of them.';
    const series = [...new Set(handlers)].flatMap((handler) => OUTCOMES.map((outcome) => ({ handler, outcome })));
    metrics.counter('resilience_idempotent_requests_total', help, ['handler', 'outcome'], () =>
      series.map((labels) => [labels, this.counts.get(`${labels.handler} ${labels.outcome}`) ?? 0]),
    );
  }

  /** Must be called before Nest mounts the routes. */
  attach(adapter: AbstractHttpAdapter, app: ApplicationConfig): void {
    if (adapter.getType() === 'fastify') this.watchReply = fastifyWatcher(adapter);
    addOutermostInterceptor(app, this);
  }

  onApplicationShutdown(): void {
    this.claims.close();
  }

  intercept(context: ExecutionContext, next: CallHandler): Observable<unknown> | Promise<Observable<unknown>> {
    const route = context.getType() === 'http' ? idempotentRouteOf(context.getHandler()) : undefined;
    if (!route) return next.handle();

    const key = context.getArgByIndex<Request>(0).headers['idempotency-key'];
    if (key !== undefined || route.required !== false) return this.admit(context, next);
    return new HandlerRun(route, handlerName(context), { hasKey: false }).start(next);
  }

  private async admit(context: ExecutionContext, next: CallHandler): Promise<Observable<unknown>> {
    const route = idempotentRouteOf(context.getHandler())!;
    const [request, reply] = context.getArgs<[Request, Reply]>();
    const keyed = await identify(request, this.config.settings.serviceName, route);
    reply.header('Idempotency-Key', String(request.headers['idempotency-key']));

    const claim = await this.claims.take(keyed).catch((cause: unknown) => {
      this.count(context, 'store_down');
      reply.header('Retry-After', '1');
      throw new ServiceUnavailableException('The Idempotency-Key cannot be checked now.', { cause });
    });
    if (!(claim instanceof Claim)) return this.answerRepeat(context, claim, keyed.fingerprint);

    const run = new HandlerRun(route, handlerName(context), { hasKey: true });
    this.watchReply(reply, (answer) => {
      const isFreed = run.conclude(answer.status);
      return this.claims.settle(claim, isFreed ? null : JSON.stringify(answer));
    });

    // The store may have taken the rest of the request's time.
    const caller = callerOf(scopeStorage.getStore());
    const hasExpired = caller?.departure() === 'deadline';
    if (!hasExpired) this.count(context, 'ran');
    const result = hasExpired ? throwError(() => caller.refuse('deadline')) : run.start(next);
    return result.pipe(finalize(() => (claim.isAbandoned = () => isClosed(raw(reply)))));
  }

  private answerRepeat(context: ExecutionContext, taken: TakenKey, fingerprint: string): Observable<never> {
    const [request, reply] = context.getArgs<[Request, Reply]>();
    const first: Answer | null = taken.answer && JSON.parse(taken.answer);
    if (taken.fingerprint !== fingerprint) {
      this.count(context, 'mismatch');
      throw new UnprocessableEntityException('This Idempotency-Key has been used for a different request.');
    }
    if (!first && taken.isHeld) {
      this.count(context, 'in_progress');
      throw new ConflictException('The first request with this Idempotency-Key is still running.');
    }

    if (first?.body === undefined || first.status >= 400) reply.header(SHOULD_RETRY_HEADER, 'false');
    if (first?.body !== undefined) {
      this.count(context, 'replayed');
      replay(reply, first);
      // A value or an error would have Nest answer a second time.
      return NEVER;
    }

    this.count(context, first ? 'not_kept' : 'unknown');
    if (!first) this.logUnknown(handlerName(context), JSON.stringify(request.headers['idempotency-key']));
    // A 500, since a caller takes a 4xx for proof that nothing happened.
    throw new InternalServerErrorException(
      first
        ? `The first request with this Idempotency-Key was answered with ${first.status}, and that answer was not kept.`
        : 'The outcome of the first request with this Idempotency-Key is unknown. It may have been carried out.',
    );
  }

  private logUnknown(handler: string, key: string): void {
    const message = `${handler}: the outcome of the request with the Idempotency-Key ${key} is unknown`;
    this.log.write({ level: 'warn', context: 'Idempotency', source: handler, message, fields: { handler } });
  }

  private count(context: ExecutionContext, outcome: Outcome): void {
    const series = `${handlerName(context)} ${outcome}` as const;
    this.counts.set(series, (this.counts.get(series) ?? 0) + 1);
  }
}

function openStore(
  handler: string,
  { settings }: LoadedConfig,
  { idempotencyConnection, jobConnection }: ResilienceModuleOptions,
  embedded: EmbeddedStore | undefined,
): KeyStore {
  const url = requireKeysUrl(handler, settings);
  const location = keysLocationOf(settings);
  if (url === 'embedded') return postgresKeyStore({ query: embedded!.query.bind(embedded), close() {} }, location);

  checkStoreAddress('idempotency', 'idempotencyConnection', { url, connection: idempotencyConnection });
  const connection = idempotencyConnection ?? (url === settings.jobs?.url ? jobConnection : undefined);
  if (storeKindOf(url) === 'redis') return redisKeyStore({ url, connection });
  return postgresKeyStore(new SessionPool({ url, connection, schema: location.schema }), location);
}
