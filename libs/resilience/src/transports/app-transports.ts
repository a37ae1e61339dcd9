import type { ModulesContainer } from '@nestjs/core';
import type { Shutdown } from '../lifecycle/shutdown.js';
import { findSchemaHosts, GraphqlResolvers } from './graphql-resolvers.js';
import { findMessageHandlers, type MessageHandler } from './message-handlers.js';
import { loadMicroservicesTransport } from './microservices.transport.js';
import { ReplyInterceptor } from './reply.interceptor.js';
import type { Transport } from './transport.js';
import { watchHandler } from './watch-handler.js';
import { loadWebSocketsTransport } from './websockets.transport.js';

/** Joins an app's message handlers and GraphQL resolvers to its shutdown, and maps their policies' errors. */
export class AppTransports {
  private unwatchers: (() => void)[] = [];

  constructor(
    private readonly modules: ModulesContainer,
    private readonly shutdown: Shutdown,
    private readonly mapErrors: boolean,
  ) {}

  /** Must run while the providers are made: `connectMicroservice` binds the handlers before any lifecycle hook. */
  async attachToHandlers(): Promise<void> {
    const handlers = findMessageHandlers(this.modules);
    this.unwatchers = handlers.map((handler) => watchHandler(handler, this.shutdown.handlers));
    if (!this.mapErrors) return;

    const answering = handlers.filter(({ kind }) => kind !== 'unanswered');
    const transports = await loadTransportsOf(answering);
    const interceptor = new ReplyInterceptor({ transports, shutdown: this.shutdown });
    for (const handler of answering) interceptor.attachTo(handler);
  }

  onApplicationBootstrap(): void {
    const resolvers = new GraphqlResolvers(this.shutdown.handlers, this.mapErrors);
    for (const host of findSchemaHosts(this.modules)) resolvers.wrapAll(host);
  }

  onApplicationShutdown(): void {
    for (const unwatch of this.unwatchers) unwatch();
  }
}

async function loadTransportsOf(handlers: MessageHandler[]): Promise<Map<string, Transport>> {
  const kinds = new Set(handlers.map(({ kind }) => kind));
  const transports = new Map<string, Transport>();
  if (kinds.has('request')) transports.set('rpc', await loadMicroservicesTransport());
  if (kinds.has('socket')) transports.set('ws', await loadWebSocketsTransport());
  return transports;
}
