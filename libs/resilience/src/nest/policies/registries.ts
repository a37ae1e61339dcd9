import type {
  CircuitBreakerPolicy,
  ConcurrencyLimitPolicy,
  Pipeline,
  RateLimitPolicy,
  RetryPolicy,
  TimeLimitPolicy,
} from '../../core/index.js';
import type { PipelineCatalog } from './pipeline-catalog.js';
import { ALL_KINDS, type Kind, type PolicyOf } from './policy-kinds.js';

/**
 * The app's policies and pipelines, for code that is no method of a provider.
 * A name must come from a decorator or from `instances`; any other throws.
 */
export class ResilienceRegistry {
  /** @internal */
  constructor(private readonly catalog: PipelineCatalog) {}

  /** A guarded method's own pipeline (`Class.method`), or else one of all the policies that have this name. */
  pipeline(name: string): Pipeline {
    const { catalog } = this;
    const known = catalog.find(name);
    if (known) return known;
    const kinds = ALL_KINDS.filter((kind) => catalog.policies.has(kind, name));
    if (kinds.length === 0) throw new Error(`No guarded method and no policy is named "${name}".`);
    return catalog.create(name, Object.fromEntries(kinds.map((kind) => [kind, name])));
  }

  retry(name: string): RetryPolicy {
    return this.policy('retry', name);
  }

  rateLimit(name: string): RateLimitPolicy {
    return this.policy('rateLimit', name);
  }

  concurrencyLimit(name: string): ConcurrencyLimitPolicy {
    return this.policy('concurrencyLimit', name);
  }

  circuitBreaker(name: string): CircuitBreakerPolicy {
    return this.policy('circuitBreaker', name);
  }

  timeLimit(name: string): TimeLimitPolicy {
    return this.policy('timeLimit', name);
  }

  private policy<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    this.catalog.declareAll();
    return this.catalog.policies.get(kind, name);
  }
}

/** The app's circuit breakers, to read their state or to hold one open or closed. */
export class CircuitBreakerRegistry {
  /** @internal */
  constructor(private readonly catalog: PipelineCatalog) {}

  /** Throws for a name that neither a decorator nor the config has, so that a typo cannot force nothing open. */
  get(name: string): CircuitBreakerPolicy {
    this.catalog.declareAll();
    return this.catalog.policies.get('circuitBreaker', name);
  }

  all(): CircuitBreakerPolicy[] {
    return this.catalog.policies.all('circuitBreaker');
  }
}
