// An interceptor would miss field resolvers and guards, and GraphQL shows the client the message of what they throw.
// So the resolvers are wrapped in the finished schema, which every driver executes.
import type { GraphQLField, GraphQLObjectType, GraphQLSchema } from 'graphql';
import { propertyOf, unlessItThrows } from '../core/failure/causes.js';
import type { RunningHandlers } from '../lifecycle/shutdown.js';
import { policyReplyTo } from './policy-reply.js';
import { isThenable } from './watch-handlers.js';

type Translate = (error: unknown) => unknown;

/** Watches an app's GraphQL resolvers, and gives their policies' errors an `extensions.code`. */
export function wrapResolvers(schemaHosts: unknown[], running: RunningHandlers, mapErrors: boolean): void {
  const translate: Translate = mapErrors ? withExtensions : (error) => error;

  for (const field of schemaHosts.flatMap(fieldsOf)) {
    const { resolve, subscribe } = field;
    if (resolve) field.resolve = wrap(resolve);
    if (subscribe) field.subscribe = wrap(async (...args) => translateEvents(await subscribe(...args), translate));
  }

  function wrap<Args extends unknown[]>(resolver: (...args: Args) => unknown): typeof resolver {
    return (...args) => {
      try {
        return watch(resolver(...args));
      } catch (error) {
        throw translate(error);
      }
    };
  }

  /** A resolver may give a promise, an error in place of a value, or a list of either. */
  function watch(result: unknown): unknown {
    if (isThenable(result)) return watchPromise(result);
    if (Array.isArray(result) && result.some(mayFail)) return result.map(watch);
    return result instanceof Error ? translate(result) : result;
  }

  async function watchPromise(promise: PromiseLike<unknown>): Promise<unknown> {
    const end = running.begin();
    try {
      return watch(await promise);
    } catch (error) {
      throw translate(error);
    } finally {
      end();
    }
  }
}

function fieldsOf(host: unknown): GraphQLField<unknown, unknown>[] {
  // The host of a federation gateway throws, since that has no schema of its own.
  const typeMap = unlessItThrows(() => (host as { schema: GraphQLSchema }).schema.getTypeMap()) ?? {};
  const appTypes = Object.values(typeMap).filter(({ name }) => !name.startsWith('__'));
  return appTypes.flatMap((type) => Object.values((type as Partial<GraphQLObjectType>).getFields?.() ?? {}));
}

function mayFail(item: unknown): boolean {
  return isThenable(item) || item instanceof Error || Array.isArray(item);
}

/** Not a generator, whose `return` would wait for the next event when the client leaves. */
function translateEvents(subscription: unknown, translate: Translate): unknown {
  if (typeof propertyOf(subscription, Symbol.asyncIterator) !== 'function') return subscription;
  const events = (subscription as AsyncIterable<unknown>)[Symbol.asyncIterator]();
  return {
    async next() {
      try {
        return await events.next();
      } catch (error) {
        throw translate(error);
      }
    },
    ...(events.return && { return: events.return.bind(events) }),
    ...(events.throw && { throw: events.throw.bind(events) }),
    [Symbol.asyncIterator]() {
      return this;
    },
  };
}

function withExtensions(error: unknown): unknown {
  const reply = policyReplyTo(error);
  if (!reply) return error;
  const { message, ...extensions } = reply;
  return Object.assign(new Error(message, { cause: error }), { extensions });
}
