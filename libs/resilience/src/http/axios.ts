import type { AxiosInstance, AxiosResponse, GenericAbortSignal, InternalAxiosRequestConfig } from 'axios';
import { propertyOf } from '../core/failure/causes.js';
import { inheritedSignal, isGuarded } from '../core/outgoing.js';
import { sendInAttempt } from './outgoing-request.js';

type Request = InternalAxiosRequestConfig & { idempotent?: boolean };

/** Apps of one process share axios's default instance, and a request must be joined only once. */
const ourAdapters = new WeakSet<object>();
const nativeSignals = new WeakMap<GenericAbortSignal, AbortSignal>();

/** Joins requests to the attempt that makes them, as `HttpClient`'s are. Returns the function that ends this. */
export function joinAxios(axios: AxiosInstance, propagates: boolean): () => void {
  // It has no defaults and no interceptors, which have done their work by the time that an adapter is called.
  const bare = axios.create();
  for (const key of Object.keys(bare.defaults)) Reflect.deleteProperty(bare.defaults, key);

  /** Stands in for the adapter. An interceptor would see a failure only as the app's own ones have left it. */
  function takeOver(request: Request): Request {
    const { adapter } = request;
    if (!isGuarded() || ourAdapters.has(adapter as object)) return request;
    // The config gets its own adapter back, since axios-retry and its like send it again.
    request.adapter = (prepared) => send(bare, Object.assign(prepared, { adapter }), propagates);
    ourAdapters.add(request.adapter);
    return request;
  }

  const id = axios.interceptors.request.use(takeOver, null, { synchronous: true });
  return () => axios.interceptors.request.eject(id);
}

async function send(bare: AxiosInstance, request: Request, propagates: boolean): Promise<AxiosResponse> {
  const attemptSignal = inheritedSignal();
  const headers = request.headers.concat();
  const outgoing = {
    ...request,
    url: bare.getUri(request),
    headers,
    body: request.data,
    signal: asNative(request.signal),
  };

  return sendInAttempt({ sender: 'HttpService', propagates }, outgoing, async (signals) => {
    const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
    try {
      const overrides = { headers, signal, transformRequest: [], transformResponse: [] };
      return Object.assign(await bare.request({ ...request, ...overrides }), { config: request });
    } catch (error) {
      attemptSignal?.throwIfAborted();
      for (const holder of [error, propertyOf(error, 'response')]) {
        if (propertyOf(holder, 'config')) Reflect.set(holder as object, 'config', request);
      }
      throw error;
    }
  });
}

/** axios takes a polyfill's signal too, which `AbortSignal.any` cannot follow. Each gets one listener, however long it lives. */
function asNative(signal: GenericAbortSignal | undefined): AbortSignal | undefined {
  if (!signal || signal instanceof AbortSignal) return signal;
  if (!nativeSignals.has(signal)) {
    const controller = new AbortController();
    if (signal.aborted) controller.abort();
    else signal.addEventListener?.('abort', () => controller.abort());
    nativeSignals.set(signal, controller.signal);
  }
  return nativeSignals.get(signal);
}
