import type { IncomingMessage } from 'node:http';
import type { FactoryProvider, ModuleMetadata } from '@nestjs/common';
import type { ResilienceConfig } from '../config/index.js';
import type { Classifier, Clock } from '../core/index.js';

/** A prom-client `Registry`, of any version. */
interface MetricsRegistry {
  metrics(): Promise<string>;
  registerMetric(metric: never): void;
}

/** Takes a value, such as a tenant, from the code that enqueues a job to each of its runs. */
export interface JobContext<Value = unknown> {
  /** Called at each enqueue. It gives JSON, which is stored with the job, or undefined. */
  capture(): Value | undefined;
  /** Calls `run` with the value in place. It is not called for a job that has none. */
  restore(value: Value, run: () => Promise<unknown>): unknown;
}

export interface ResilienceModuleOptions {
  /** The config file, which must then exist. Default: `application.yaml`, if there is one. */
  file?: string | URL;
  /** The `resilience` subtree as an object that everything else wins over: for a platform team's wrapper module. */
  defaults?: ResilienceConfig;
  /** The `resilience` subtree as an object. It wins over the files and loses to the environment. */
  config?: ResilienceConfig;
  /** Publishes the metrics into this prom-client registry. Default: one of the module's own. */
  registry?: MetricsRegistry;
  /** An undici dispatcher for each HTTP client that needs mTLS or a proxy, by the client's name. */
  dispatchers?: Record<string, object>;
  /**
   * Options for the job store's driver, pg or ioredis, such as `ssl`, `tls` or `sentinels`. They win over `jobs.url`.
   * With either driver, `password` may be a function, which is asked for each new connection.
   */
  jobConnection?: object;
  /** The same for the store of shared rate limits. Default: `jobConnection`, while that store is `jobs.url`. */
  sharedLimitsConnection?: object;
  /** The same for the store of `@Idempotent`'s keys. */
  idempotencyConnection?: object;
  /** What jobs carry from the code that enqueues them. */
  // oxlint-disable-next-line typescript/no-explicit-any -- `restore` gets what the app's own `capture` gave
  jobContext?: JobContext<any>;
  /** Decides who may use the jobs dashboard. `{ by }` lets them in, and names them in the log and a job's history. */
  authorize?(this: void, request: IncomingMessage): boolean | { by: string } | Promise<boolean | { by: string }>;
  /** The clock of every policy. Tests pass a `ManualClock`. */
  clock?: Clock;
  /** Teach every retry, breaker, fallback and job about errors of your own. They are asked before ours. */
  classifiers?: readonly Classifier[];
}

export interface ResilienceModuleAsyncOptions extends Pick<ModuleMetadata, 'imports'> {
  inject?: FactoryProvider['inject'];
  useFactory: FactoryProvider<ResilienceModuleOptions>['useFactory'];
}

/** What a service adds to the options of a wrapper module. Its own defaults are its config file. */
export type ResilienceExtension = Omit<ResilienceModuleOptions, 'defaults'>;

/** @internal The options of `forRoot`, joined with those of `extend`. */
export interface AppOptions extends ResilienceModuleOptions {
  /** The `config` of `extend`. */
  extendedConfig?: ResilienceConfig;
}
