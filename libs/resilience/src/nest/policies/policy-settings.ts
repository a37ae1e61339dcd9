import { resolvePlaceholders } from '../../config/placeholders.js';
import { plainName } from '../../config/spelling.js';
import { readOptions } from '../../core/options/read-options.js';
import { about, ALL_KINDS, type Kind, type Options } from './policy-kinds.js';

type Sections = { [K in Kind]?: { enabled: boolean; instances: Record<string, Options> } } & {
  routes?: readonly { concurrencyLimit?: string | undefined }[];
};

/** Each queued request holds a socket and a waiting user, so routes queue fewer, and not for ever. */
const ROUTE_LIMIT_DEFAULTS = { maxQueue: 1000, maxWait: 30_000 };
/** A whole fleet shares a configured delay, and would otherwise retry in step. */
const CONFIGURED_DELAY_DEFAULTS = { jitter: '20%' };

/** Lays the config around what a decorator says. */
export class PolicySettings {
  private readonly byPlainName = new Map<string, string>();

  constructor(
    private readonly sections: Sections = {},
    private readonly lookup: (key: string) => unknown = () => undefined,
  ) {
    for (const kind of ALL_KINDS) {
      for (const name of this.instanceNames(kind)) this.byPlainName.set(`${kind} ${plainName(name)}`, name);
    }
  }

  enabled(kind: Kind): boolean {
    return this.sections[kind]?.enabled !== false;
  }

  instanceNames(kind: Kind): string[] {
    return Object.keys(this.sections[kind]?.instances ?? {});
  }

  /** The config's name for a policy. An environment variable cannot spell `SmsClient.send`, so it need not. */
  instance(kind: Kind, name: string): string | undefined {
    const exact = Object.hasOwn(this.sections[kind]?.instances ?? {}, name);
    return exact ? name : this.byPlainName.get(`${kind} ${plainName(name)}`);
  }

  /** Later wins: built-in defaults, the section, the decorator on `source`, the section's instance. */
  layer(kind: Kind, name: string, source: string, written: Options): Options {
    const { decorator, rules, defaults } = about(kind);
    const owner = `${decorator} on ${source}`;
    const declared = readOptions(owner, rules, this.fill(owner, written));
    const { enabled: _enabled, instances, ...section } = this.sections[kind] ?? {};
    const instance = instances?.[this.instance(kind, name) ?? ''] ?? {};
    const layers: Options[] = [section, declared, instance];
    const budgets = layers.flatMap(({ budget }) => budget ?? []);
    const onRoute = kind === 'concurrencyLimit' && this.sections.routes?.some((route) => route[kind] === name);
    const delayIsConfigured = 'delay' in instance || ('delay' in section && !('delay' in declared));
    const base = {
      ...defaults,
      ...(onRoute && ROUTE_LIMIT_DEFAULTS),
      ...(delayIsConfigured && CONFIGURED_DELAY_DEFAULTS),
    };
    return Object.assign(base, ...layers, budgets.length > 0 && { budget: Object.assign({}, ...budgets) });
  }

  /** Fills in the placeholders of a decorator's options. */
  fill(owner: string, options: Options): Options {
    const filled = { ...options };
    if (Object(options.budget) === options.budget) filled.budget = this.fill(owner, options.budget as Options);
    for (const [key, value] of Object.entries(options)) {
      try {
        if (typeof value === 'string') filled[key] = resolvePlaceholders(value, this.lookup);
      } catch (error) {
        throw new Error(`${owner}: ${key} ${(error as Error).message}`, { cause: error });
      }
    }
    return filled;
  }
}
