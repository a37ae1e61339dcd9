import type { AxiosInstance, AxiosResponse, InternalAxiosRequestConfig } from 'axios';
import type { LoadedConfig } from '../config/load-config.js';
import { propertyOf } from '../core/failure/causes.js';
import { markUncertain } from '../core/failure/uncertain-errors.js';
import { inheritedSignal, isGuarded, sendAsEffect } from '../core/outgoing.js';
import type { AppProviders } from '../nest/internals/app-providers.js';
import { believeRefusal, effectOf, passOnTimeout } from './outgoing-request.js';

type Request = InternalAxiosRequestConfig & { idempotent?: boolean };

/** Apps of one process share axios's default instance, and a request must be joined only once. */
const ourAdapters = new WeakSet<object>();

/** Joins the requests of Nest's `HttpService` to the attempt that makes them, as `HttpClient`'s are. */
export class HttpServices {
  private readonly ejectors: (() => void)[] = [];

  constructor(
    private readonly config: LoadedConfig,
    private readonly providers: AppProviders,
  ) {}

  onModuleInit(): void {
    for (const axios of this.providers.axiosInstances()) this.join(axios as AxiosInstance);
  }

  onApplicationShutdown(): void {
    for (const eject of this.ejectors.splice(0)) eject();
  }

  private join(axios: AxiosInstance): void {
    const sender = new Sender(axios, this.config.settings.propagation.enabled);
    const id = axios.interceptors.request.use((request) => sender.takeOver(request), null, { synchronous: true });
    this.ejectors.push(() => axios.interceptors.request.eject(id));
  }
}

/** Stands in for a request's adapter. An interceptor would see a failure only as the app's own ones have left it. */
class Sender {
  /** Has no defaults and no interceptors, which have done their work by now. */
  private readonly bare: AxiosInstance;

  constructor(
    axios: AxiosInstance,
    private readonly propagates: boolean,
  ) {
    this.bare = axios.create();
    for (const key of Object.keys(this.bare.defaults)) Reflect.deleteProperty(this.bare.defaults, key);
  }

  takeOver(request: Request): Request {
    const { adapter } = request;
    if (!isGuarded() || ourAdapters.has(adapter as object)) return request;
    // The config gets its own adapter back, since axios-retry and its like send it again.
    request.adapter = (prepared) => this.send(Object.assign(prepared, { adapter }));
    ourAdapters.add(request.adapter);
    return request;
  }

  private async send(request: Request): Promise<AxiosResponse> {
    const { method = 'get', data: body, idempotent } = request;
    const attemptSignal = inheritedSignal();
    attemptSignal?.throwIfAborted();
    const signals = [request.signal as AbortSignal | undefined, attemptSignal].filter((signal) => signal != null);

    const headers = request.headers.concat();
    if (this.propagates) passOnTimeout(headers);
    const key = headers.get('idempotency-key');
    const effect = effectOf({ sender: 'HttpService', method, url: this.bare.getUri(request), key, body, idempotent });

    const send = async (): Promise<AxiosResponse> => {
      const signal = signals.length > 1 ? AbortSignal.any(signals) : signals[0];
      try {
        const overrides = { headers, signal, transformRequest: [], transformResponse: [] };
        return Object.assign(await this.bare.request({ ...request, ...overrides }), { config: request });
      } catch (error) {
        if (!attemptSignal?.aborted) throw this.asErrorOf(request, error);
        // An abort's reason cannot speak for a request that has left.
        if (effect) markUncertain(attemptSignal.reason);
        throw attemptSignal.reason;
      }
    };
    return effect ? sendAsEffect(effect, signals, send) : send();
  }

  private asErrorOf(request: Request, error: unknown): unknown {
    if (this.propagates) believeRefusal(error);
    for (const holder of [error, propertyOf(error, 'response')]) {
      if (propertyOf(holder, 'config')) Reflect.set(holder as object, 'config', request);
    }
    return error;
  }
}
