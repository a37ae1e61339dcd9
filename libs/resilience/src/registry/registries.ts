import type { CircuitBreakerPolicy, Pipeline } from '../core/index.js';
import type { Kind, PolicyOf } from '../core/policy-kinds.js';
import type { ConfigReloader, ReloadResult } from './config-reloader.js';
import { describePolicies, type PolicyReport } from './describe.js';
import type { PipelineCatalog } from './pipeline-catalog.js';

/** The app's policies and pipelines. A name must come from a decorator or from `instances`; any other throws. */
export class ResilienceRegistry {
  /** @internal */
  constructor(
    private readonly catalog: PipelineCatalog,
    private readonly reloader: ConfigReloader,
  ) {}

  /** All the policies that have this name, as one pipeline with metrics. */
  pipeline(name: string): Pipeline {
    const pipeline = this.catalog.named(name);
    if (!pipeline) throw new Error(`No policy is named "${name}".`);
    return pipeline;
  }

  /** One policy, such as `policy('concurrencyLimit', 'reports')`. */
  policy<K extends Kind>(kind: K, name: string): PolicyOf<K> {
    return this.catalog.policy(kind, name);
  }

  /** Each policy in use, with its state, its settings in effect and where each of them came from. */
  describe(): PolicyReport[] {
    return describePolicies(this.catalog.policies);
  }

  /** Reads the config again, and reconfigures the policies in place. An invalid one changes nothing, and throws nothing. */
  reload(): ReloadResult {
    return this.reloader.reload();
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
