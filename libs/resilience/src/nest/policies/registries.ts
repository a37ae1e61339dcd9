import type { CircuitBreakerPolicy, Pipeline } from '../../core/index.js';
import type { PipelineCatalog } from './pipeline-catalog.js';
import { ALL_KINDS, type Kind, type PolicyOf } from './policy-kinds.js';

/** The app's policies and pipelines. A name must come from a decorator or from `instances`; any other throws. */
export class ResilienceRegistry {
  /** @internal */
  constructor(private readonly catalog: PipelineCatalog) {}

  /** All the policies that have this name, as one pipeline with metrics. */
  pipeline(name: string): Pipeline {
    const [known] = this.catalog.byName.get(name) ?? [];
    if (known) return known;
    this.catalog.declareAll();
    const names = ALL_KINDS.filter((kind) => this.catalog.policies.has(kind, name)).map((kind) => [kind, name]);
    if (names.length === 0) throw new Error(`No policy is named "${name}".`);
    return this.catalog.create(name, names as [Kind, string][]);
  }

  /** One policy, such as `policy('concurrencyLimit', 'reports')`. */
  policy<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    return this.catalog.policy(kind, name);
  }
}

/** The app's circuit breakers, to read their state or to hold one open or closed. */
export class CircuitBreakerRegistry {
  /** @internal */
  constructor(private readonly catalog: PipelineCatalog) {}

  /** Throws for a name that neither a decorator nor the config has, so that a typo cannot go unnoticed. */
  get(name: string): CircuitBreakerPolicy {
    return this.catalog.policy('circuitBreaker', name);
  }

  all(): CircuitBreakerPolicy[] {
    return this.catalog.policies.all('circuitBreaker');
  }
}
