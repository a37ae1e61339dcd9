export * from './config/index.js';
export * from './core/index.js';
export * from './health/index.js';
export * from './http/index.js';
export { ResilienceModule } from './module/resilience.module.js';
export * from './nest/index.js';
export * from './warmup/index.js';
