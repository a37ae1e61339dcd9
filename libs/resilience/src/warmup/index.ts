export { WarmupRegistry, type WarmupTarget } from './warmup.registry.js';
