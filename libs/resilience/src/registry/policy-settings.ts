import { InstanceNames } from '../config/instance-names.js';
import type { LoadedConfig } from '../config/load-config.js';
import { type Lookup, resolvePlaceholders } from '../config/placeholders.js';
import { kebabCase } from '../config/spelling.js';
import type { Layers, Options } from '../core/engine/description.js';
import { propertyOf } from '../core/failure/causes.js';
import { classifierList } from '../core/failure/classifier.js';
import { readOptions } from '../core/options/read-options.js';
import { ALL_KINDS, descriptionOf, type Kind } from '../core/policy-kinds.js';
import type { AppProviders } from '../nest/internals/app-providers.js';

type Sections = { [K in Kind]?: { enabled: boolean; instances: Record<string, Options> } } & {
  routes?: readonly { [K in Kind]?: string | undefined }[];
};

/** @internal The rest of the config: what placeholders read, and where things are written. */
type Surroundings = Pick<LoadedConfig, 'lookup' | 'locate' | 'origins'>;

const PLACEHOLDER_KEY = /\$\{([^:{}$]+)/g;
const NOTHING_AROUND: Surroundings = { lookup: () => undefined, locate: () => undefined, origins: new Map() };

/** A placeholder that our own sources do not fill is looked up in the app's `ConfigService`. */
export function settingsOfApp(config: LoadedConfig, app: AppProviders): PolicySettings {
  const lookup: Lookup = (key) => config.lookup(key) ?? app.configService()?.get(key);
  return new PolicySettings(config.settings, { ...config, lookup });
}

export function instancesKey(kind: Kind): string {
  return `resilience.${kebabCase(kind)}.instances`;
}

/** The options of this kind that are objects with options of their own, such as a retry's `budget`. */
export function groupsOf(kind: Kind): string[] {
  return Object.keys(descriptionOf(kind).config.groups ?? {});
}

/** Lays the config around what a decorator says. */
export class PolicySettings {
  private readonly names: Map<Kind, InstanceNames>;

  /** @internal */
  constructor(
    private readonly sections: Sections = {},
    private readonly config = NOTHING_AROUND,
  ) {
    this.names = new Map(ALL_KINDS.map((kind) => [kind, this.matcherOf(kind)]));
  }

  isEnabled(kind: Kind): boolean {
    return this.sections[kind]?.enabled !== false;
  }

  /** The instances that none of these names fits. */
  unusedInstances(kind: Kind, names: string[]): string[] {
    return this.matcherOf(kind, names).unused();
  }

  refuseSecondSpellings(kind: Kind, names: string[]): void {
    this.matcherOf(kind, names).refuseSecondSpellings();
  }

  /** The config's name for a policy. An environment variable cannot spell `SmsClient.send`, so it need not. */
  instanceName(kind: Kind, name: string): string | undefined {
    return this.names.get(kind)!.find(name);
  }

  /** What identifies a policy: all the spellings that match one instance are one policy. */
  identify(kind: Kind, name: string): string {
    return this.instanceName(kind, name) ?? name;
  }

  /** The options of the policy `name`, given what the decorator on the method `source` says. */
  resolve(kind: Kind, name: string, source: string, written: Options): Options {
    const { defaults, section, decorator, instance } = this.layersOf(kind, name, source, written);
    const options = { ...defaults, ...section, ...decorator, ...instance };

    for (const group of groupsOf(kind)) {
      const parts = [section, decorator, instance].flatMap((layer) => layer[group] ?? []);
      if (parts.length > 0) options[group] = Object.assign({}, ...parts);
    }
    return options;
  }

  /** Where the value that `resolve` gives to an option was written. A group's option has a path of two. */
  sourceOf(kind: Kind, name: string, source: string, written: Options, path: string[]): string {
    const { section, decorator, instance } = this.layersOf(kind, name, source, written);
    const isIn = (layer: Options): boolean => propertyOf(layer, ...path) !== undefined;
    const lineUnder = (parent: string): string =>
      this.config.origins.get([parent, ...path.map(kebabCase)].join('.'))?.source ?? 'the config';

    if (isIn(instance)) return lineUnder(`${instancesKey(kind)}.${this.instanceName(kind, name)}`);
    if (isIn(decorator)) return this.decoratorAt(kind, source, written);
    return isIn(section) ? lineUnder(`resilience.${kebabCase(kind)}`) : 'default';
  }

  /** Fills in the placeholders of a decorator's options. `owner` begins the message of a mistake. */
  fillPlaceholders(kind: Kind, owner: string, options: Options): Options {
    const filled = this.fillValues(owner, options);
    for (const group of groupsOf(kind)) {
      const inner = options[group];
      if (typeof inner === 'object' && inner !== null) filled[group] = this.fillValues(owner, inner as Options);
    }
    return filled;
  }

  private layersOf(kind: Kind, name: string, source: string, written: Options): Layers {
    const { options, config } = descriptionOf(kind);
    const owner = this.decoratorAt(kind, source, written);
    const rules = { ...options.rules, classifiers: classifierList };
    const instanceName = this.instanceName(kind, name);
    const { enabled: _enabled, instances: _instances, ...section } = this.sections[kind] ?? {};
    const layers = {
      defaults: options.defaults as Options,
      section,
      decorator: readOptions(owner, rules, this.fillPlaceholders(kind, owner, written)),
      instance: instanceName === undefined ? {} : this.instancesOf(kind)[instanceName]!,
      isOnRoute: this.isOnRoute(kind, name),
    };
    return { ...layers, ...config.adjust?.(layers) };
  }

  /** Names a decorator, with the lines and variables that its placeholders read. */
  private decoratorAt(kind: Kind, source: string, written: Options): string {
    const texts = Object.values(written).filter((value) => typeof value === 'string');
    const keys = texts.flatMap((text) => Array.from(text.matchAll(PLACEHOLDER_KEY), ([, key]) => key!.trim()));
    const places = new Set(keys.flatMap((key) => this.config.locate(key) ?? []));
    const reads = places.size > 0 ? ` (reading ${[...places].join(', ')})` : '';
    return `${descriptionOf(kind).decorator.name} on ${source}${reads}`;
  }

  private matcherOf(kind: Kind, namesInUse: string[] = []): InstanceNames {
    const matcher = new InstanceNames(instancesKey(kind), this.instancesOf(kind));
    for (const name of namesInUse) matcher.use(name);
    return matcher;
  }

  private instancesOf(kind: Kind): Record<string, Options> {
    return this.sections[kind]?.instances ?? {};
  }

  private isOnRoute(kind: Kind, name: string): boolean {
    const namesOnRoutes = this.sections.routes?.flatMap((route) => route[kind] ?? []) ?? [];
    return namesOnRoutes.some((other) => this.identify(kind, other) === this.identify(kind, name));
  }

  private fillValues(owner: string, options: Options): Record<string, unknown> {
    const filled = { ...options };
    for (const [key, value] of Object.entries(options)) {
      try {
        if (typeof value === 'string') filled[key] = resolvePlaceholders(value, this.config.lookup);
      } catch (error) {
        throw new Error(`${owner}: ${key} ${(error as Error).message}`, { cause: error });
      }
    }
    return filled;
  }
}
