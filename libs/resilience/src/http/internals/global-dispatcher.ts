import { isDeepStrictEqual, types } from 'node:util';
import { Agent, type Dispatcher, getGlobalDispatcher } from 'undici';

/** Every copy of undici keeps the global dispatcher under these, Node's own too. The second is undici 8's. */
const GLOBAL_DISPATCHER = Symbol.for('undici.globalDispatcher.1');
const GLOBAL_DISPATCHER_8 = Symbol.for('undici.globalDispatcher.2');

const globals = globalThis as Record<symbol, Dispatcher | undefined>;
const isDefaultByDispatcher = new WeakMap<Dispatcher, boolean>();

/** The dispatcher that `fetch` would use now, unless that is only the one that undici makes for itself as it loads. */
export function appsGlobalDispatcher(): Dispatcher | undefined {
  const dispatcher = globals[GLOBAL_DISPATCHER];
  if (!dispatcher) return undefined;
  const isDefault = isDefaultByDispatcher.get(dispatcher) ?? isDefaultAgent(unwrapped(dispatcher));
  isDefaultByDispatcher.set(dispatcher, isDefault);
  return isDefault ? undefined : dispatcher;
}

/** Throws unless the installed undici is built as this file assumes. */
export function checkUndici(): void {
  const findsGlobal = getGlobalDispatcher() === globals[GLOBAL_DISPATCHER];
  const tellsAgentsApart = isDefaultAgent(new Agent()) && !isDefaultAgent(new Agent({ connections: 1 }));
  if (findsGlobal && tellsAgentsApart) return;
  throw new Error(
    'The HTTP client cannot tell whether the app has set a global dispatcher, since undici has changed inside. ' +
      'Upgrade nestjs-resilience-starter, or go back to the undici that you had.',
  );
}

export function isMock(dispatcher: Dispatcher): boolean {
  return (dispatcher as { isMockActive?: boolean }).isMockActive === true;
}

/** undici 8 leaves only a wrapper where older releases look. */
function unwrapped(dispatcher: Dispatcher): Dispatcher {
  const isWrapper = dispatcher.constructor.name === 'Dispatcher1Wrapper';
  return isWrapper ? (globals[GLOBAL_DISPATCHER_8] ?? dispatcher) : dispatcher;
}

/**
 * undici has no way to ask whether the app has set a dispatcher, so this compares it with a new `Agent` of its own
 * class. Any doubt answers no, and the dispatcher is then followed: the other mistake would go around a proxy.
 */
function isDefaultAgent(dispatcher: Dispatcher): boolean {
  const agentClass = dispatcher.constructor as new () => Dispatcher;
  if (agentClass.name !== 'Agent' || Object.getPrototypeOf(agentClass).name !== 'DispatcherBase') return false;

  const hasInterceptors = types.isProxy(dispatcher) || Object.hasOwn(dispatcher, 'dispatch');
  if (hasInterceptors) return false;

  const defaultAgent = new agentClass();
  return ['options', 'factory'].every((name) => {
    const defaultValue = symbolField(defaultAgent, name);
    return defaultValue !== undefined && isDeepStrictEqual(symbolField(dispatcher, name), defaultValue);
  });
}

function symbolField(holder: object, description: string): unknown {
  const key = Object.getOwnPropertySymbols(holder).find((symbol) => symbol.description === description);
  return key && Reflect.get(holder, key);
}
