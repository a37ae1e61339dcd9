export { WarmupRegistry } from './warmup.registry.js';
