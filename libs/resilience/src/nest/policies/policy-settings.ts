import { resolvePlaceholders } from '../../config/placeholders.js';
import { plainName } from '../../config/spelling.js';
import { ALL_KINDS, type Kind, KINDS, type Options } from './policy-kinds.js';

interface Section {
  readonly enabled?: boolean;
  readonly instances?: Readonly<Record<string, Options>>;
}

export type PolicySections = Partial<Record<Kind, Section>> & {
  readonly routes?: readonly { readonly concurrencyLimit?: string | undefined }[];
};

/** Each queued request holds a socket and a waiting user, so routes queue fewer, and not for ever. */
const ROUTE_LIMIT_DEFAULTS = { maxQueue: 1000, maxWait: 30_000 };
/** A whole fleet shares a configured delay, and would otherwise retry in step. */
const CONFIGURED_DELAY_JITTER = '20%';

/** Lays the config around what a decorator says. */
export class PolicySettings {
  private readonly looseInstances: Map<Kind, Map<string, string>>;

  constructor(
    private readonly sections: PolicySections,
    private readonly lookup: (key: string) => unknown,
  ) {
    const byLooseName = (kind: Kind): Map<string, string> =>
      new Map(this.instanceNames(kind).map((name) => [plainName(name), name]));
    this.looseInstances = new Map(ALL_KINDS.map((kind) => [kind, byLooseName(kind)]));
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
    return exact ? name : this.looseInstances.get(kind)!.get(plainName(name));
  }

  /** Fills in the placeholders of a decorator's options. */
  resolve(owner: string, options: Options): Options {
    const fill = ([key, value]: [string, unknown]): [string, unknown] => {
      if (key === 'budget' && value && typeof value === 'object')
        return [key, this.resolve(owner, value as Options)];
      try {
        return [key, isPlaceholder(value) ? resolvePlaceholders(value, this.lookup) : value];
      } catch (error) {
        throw new Error(`${owner}: ${key} ${(error as Error).message}`, { cause: error });
      }
    };
    return Object.fromEntries(Object.entries(options).map(fill));
  }

  /** Later wins: built-in defaults, the section, the decorator, the section's instance. */
  layer(kind: Kind, name: string, declared: Options): Options {
    const { enabled: _enabled, instances, ...section } = this.sections[kind] ?? {};
    const instanceName = this.instance(kind, name);
    const instance = instanceName === undefined ? {} : instances![instanceName]!;
    const layers: Options[] = [section, declared, instance];
    const options = { ...KINDS[kind].defaults };
    if (
      kind === 'concurrencyLimit' &&
      this.sections.routes?.some((route) => route.concurrencyLimit === name)
    ) {
      Object.assign(options, ROUTE_LIMIT_DEFAULTS);
    }
    if (kind === 'retry' && ('delay' in instance || ('delay' in section && !('delay' in declared)))) {
      options.jitter = CONFIGURED_DELAY_JITTER;
    }
    const budgets = layers.flatMap(({ budget }) => budget ?? []);
    return Object.assign(options, ...layers, budgets.length > 0 && { budget: Object.assign({}, ...budgets) });
  }
}

export function isPlaceholder(value: unknown): value is string {
  return typeof value === 'string' && value.includes('${');
}
