/** What was given to `forRoot`: a `ResilienceModuleOptions`. */
export const RESILIENCE_OPTIONS = Symbol('ResilienceOptions');
/** The files and the environment, resolved: a `LoadedConfig`. */
export const RESILIENCE_CONFIG = Symbol('ResilienceConfig');
