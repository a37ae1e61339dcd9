// An interceptor would miss field resolvers and guards, and GraphQL shows the client the message of what they throw.
// So the resolvers are wrapped in the finished schema, which every driver executes.
import { propertyOf, unlessItThrows } from '../core/failure/causes.js';
import { policyReplyTo } from './policy-reply.js';
import type { RunningHandlers } from '../lifecycle/shutdown.js';
import { isThenable } from './watch-handler.js';

type Resolver = (...args: unknown[]) => unknown;

interface Field {
  resolve?: Resolver;
  subscribe?: Resolver;
}

interface Schema {
  getTypeMap(): Record<string, { readonly name: string; getFields?(): Record<string, Field> }>;
}

/** Holds the schema of one `GraphQLModule`, once that has started. */
export interface SchemaHost {
  readonly schema: Schema;
}

/** Watches an app's GraphQL resolvers, and gives their policies' errors an `extensions.code`. */
export class GraphqlResolvers {
  constructor(
    private readonly running: RunningHandlers,
    private readonly mapErrors: boolean,
  ) {}

  wrapAll(host: SchemaHost): void {
    // The host of a federation gateway throws, since that has no schema of its own.
    const typeMap = unlessItThrows(() => host.schema.getTypeMap()) ?? {};
    const appTypes = Object.values(typeMap).filter(({ name }) => !name.startsWith('__'));
    const fields = appTypes.flatMap((type) => Object.values(type.getFields?.() ?? {}));
    for (const field of fields) {
      field.resolve &&= this.wrap(field.resolve);
      field.subscribe &&= this.wrapSubscription(field.subscribe);
    }
  }

  private wrap(resolver: Resolver): Resolver {
    return (...args) => {
      try {
        return this.watch(resolver(...args));
      } catch (error) {
        throw this.translate(error);
      }
    };
  }

  private wrapSubscription(subscribe: Resolver): Resolver {
    return this.wrap(async (...args) => {
      const events = await subscribe(...args);
      return isAsyncIterable(events) ? this.translateEvents(events[Symbol.asyncIterator]()) : events;
    });
  }

  /** Not a generator, whose `return` would wait for the next event when the client leaves. */
  private translateEvents(events: AsyncIterator<unknown>): AsyncIterableIterator<unknown> {
    return {
      next: async () => {
        try {
          return await events.next();
        } catch (error) {
          throw this.translate(error);
        }
      },
      ...(events.return && { return: events.return.bind(events) }),
      ...(events.throw && { throw: events.throw.bind(events) }),
      [Symbol.asyncIterator]() {
        return this;
      },
    };
  }

  /** A resolver may give a promise, an error in place of a value, or a list of either. */
  private watch(result: unknown): unknown {
    if (isThenable(result)) return this.watchPromise(result);
    if (Array.isArray(result) && result.some(mayFail)) return result.map((item) => this.watch(item));
    return result instanceof Error ? this.translate(result) : result;
  }

  private async watchPromise(promise: PromiseLike<unknown>): Promise<unknown> {
    const end = this.running.begin();
    try {
      return this.watch(await promise);
    } catch (error) {
      throw this.translate(error);
    } finally {
      end();
    }
  }

  private translate(error: unknown): unknown {
    const reply = this.mapErrors ? policyReplyTo(error) : undefined;
    if (!reply) return error;

    const { message, ...extensions } = reply;
    return Object.assign(new Error(message, { cause: error }), { extensions });
  }
}

function mayFail(item: unknown): boolean {
  return isThenable(item) || item instanceof Error || Array.isArray(item);
}

function isAsyncIterable(value: unknown): value is AsyncIterable<unknown> {
  return typeof propertyOf(value, Symbol.asyncIterator) === 'function';
}
