import type { Shutdown } from '../lifecycle/shutdown.js';
import type { AppProviders } from '../nest/internals/app-providers.js';
import { interceptHandler, type MessageHandler } from '../nest/internals/message-handlers.js';
import { GraphqlResolvers, type SchemaHost } from './graphql-resolvers.js';
import { loadMicroservicesTransport } from './microservices.transport.js';
import { ReplyInterceptor, type Transport } from './reply.interceptor.js';
import { watchHandler } from './watch-handler.js';
import { loadWebSocketsTransport } from './websockets.transport.js';

/** Joins an app's message handlers and GraphQL resolvers to its shutdown, and maps their policies' errors. */
export class AppTransports {
  private unwatchers: (() => void)[] = [];

  constructor(
    private readonly providers: AppProviders,
    private readonly shutdown: Shutdown,
    private readonly mapErrors: boolean,
  ) {}

  /** Must run while the providers are made: `connectMicroservice` binds the handlers before any lifecycle hook. */
  async attachTo(handlers: MessageHandler[]): Promise<void> {
    this.unwatchers = handlers.map((handler) => watchHandler(handler, this.shutdown.handlers));
    if (!this.mapErrors) return;

    const answering = handlers.filter(({ kind }) => kind !== 'unanswered');
    const transports = await loadTransportsOf(answering);
    const interceptor = new ReplyInterceptor({ transports, shutdown: this.shutdown });
    for (const handler of answering) interceptHandler(handler, interceptor);
  }

  onApplicationBootstrap(): void {
    const resolvers = new GraphqlResolvers(this.shutdown.handlers, this.mapErrors);
    for (const host of this.providers.graphqlSchemaHosts()) resolvers.wrapAll(host as SchemaHost);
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
