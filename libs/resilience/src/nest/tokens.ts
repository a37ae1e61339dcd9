/** What was given to `forRoot`: a `ResilienceModuleOptions`. */
export const RESILIENCE_OPTIONS = Symbol('ResilienceOptions');
/** The files and the environment, resolved: a `LoadedConfig`. */
export const RESILIENCE_CONFIG = Symbol('ResilienceConfig');
/** A `Tracer`, or undefined while tracing is off. */
export const RESILIENCE_TRACER = Symbol('ResilienceTracer');
/** The app's `SharedTokens`. */
export const RESILIENCE_SHARED_TOKENS = Symbol('ResilienceSharedTokens');
