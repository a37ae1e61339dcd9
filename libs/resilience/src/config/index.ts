export { applicationYaml, type ApplicationYamlOptions } from './application-yaml.js';
export { type ConfigProblem, ResilienceConfigError } from './config.error.js';
export { type LoadConfigOptions, loadResilienceConfig } from './load-config.js';
export type { ResilienceConfig, ResilienceSettings } from './resilience.schema.js';
