import { InstanceNames } from '../config/instance-names.js';
import type { LoadedConfig } from '../config/load-config.js';
import { type Lookup, resolvePlaceholders } from '../config/placeholders.js';
import { kebabCase } from '../config/spelling.js';
import type { Layers } from '../core/engine/description.js';
import type { Options } from '../core/engine/options.js';
import { propertyOf } from '../core/failure/causes.js';
import { classifierList } from '../core/failure/classifier.js';
import { readOptions } from '../core/options/read-options.js';
import { ALL_KINDS, descriptionOf, type Kind } from '../core/policy-kinds.js';
import type { AppProviders } from '../nest/internals/app-providers.js';

/** The options that one decorator gives, which may still hold placeholders. */
export interface Written {
  readonly method: string;
  readonly options: Options;
}

interface Resolved {
  readonly options: Options;
  /** Where an option's value was written. A group's option has a path of two. */
  readonly sourceOf: (...path: string[]) => string;
}

const PLACEHOLDER_KEY = /\$\{([^:{}$]+)/g;

/** A placeholder that our own sources do not fill is looked up in the app's `ConfigService`. */
export function settingsOfApp(config: LoadedConfig, app: AppProviders): PolicySettings {
  return new PolicySettings(config, (key) => app.configService()?.get(key));
}

export function instancesKey(kind: Kind): string {
  return `resilience.${kebabCase(kind)}.instances`;
}

/** The options of this kind that are objects with options of their own, such as a retry's `budget`. */
export function groupsOf(kind: Kind): string[] {
  const { rules } = descriptionOf(kind).options;
  return Object.keys(rules).filter((option) => 'group' in rules[option]!);
}

/** Lays the config, if there is one, around what a decorator says. */
export class PolicySettings {
  private readonly names: Map<Kind, InstanceNames>;

  constructor(
    private readonly config?: LoadedConfig,
    private readonly lookupElsewhere?: Lookup,
    /** Which policies a pipeline has is settled when it is built, so `enabled` and the routes are read from this. */
    private readonly started = config,
  ) {
    this.names = new Map(ALL_KINDS.map((kind) => [kind, this.match(kind, [])]));
  }

  reloaded(config: LoadedConfig): PolicySettings {
    return new PolicySettings(config, this.lookupElsewhere, this.started);
  }

  isEnabled(kind: Kind): boolean {
    return this.started?.settings[kind].enabled ?? true;
  }

  /** The instances of a kind, as these names use them. */
  match(kind: Kind, namesInUse: string[]): InstanceNames {
    const names = new InstanceNames(instancesKey(kind), this.config?.settings[kind].instances ?? {});
    for (const name of namesInUse) names.use(name);
    return names;
  }

  /** The config's name for a policy. All the spellings that match one instance are one policy. */
  instanceName(kind: Kind, name: string): string | undefined {
    return this.names.get(kind)!.find(name);
  }

  /** The options that a policy gets while its section is on. */
  resolve(kind: Kind, name: string, written: Written): Resolved {
    const { defaults, section, decorator, instance } = this.layersOf(kind, name, written);
    const options = { ...defaults, ...section, ...decorator, ...instance };
    for (const group of groupsOf(kind)) {
      const parts = [section, decorator, instance].flatMap((layer) => layer[group] ?? []);
      if (parts.length > 0) options[group] = Object.assign({}, ...parts);
    }

    const sourceOf = (...path: string[]): string => {
      const isIn = (layer: Options): boolean => propertyOf(layer, ...path) !== undefined;
      const lineUnder = (parent: string): string =>
        this.config?.origins.get(`${parent}.${kebabCase(path.join('.'))}`)?.source ?? 'the config';

      if (isIn(instance)) return lineUnder(`${instancesKey(kind)}.${this.instanceName(kind, name)}`);
      if (isIn(decorator)) return this.placeOf(kind, written);
      return isIn(section) ? lineUnder(`resilience.${kebabCase(kind)}`) : 'default';
    };
    return { options, sourceOf };
  }

  /** Fills in the placeholders of a decorator's options, and of its groups. `owner` begins the message of a mistake. */
  fillPlaceholders(kind: Kind, owner: string, options: Options, groups = groupsOf(kind)): Options {
    const lookup: Lookup = (key) => this.config?.lookup(key) ?? this.lookupElsewhere?.(key);
    const filled = { ...options };
    for (const [key, value] of Object.entries(options)) {
      const isGroup = groups.includes(key) && typeof value === 'object' && value !== null;
      if (isGroup) filled[key] = this.fillPlaceholders(kind, owner, value as Options, []);
      try {
        if (typeof value === 'string') filled[key] = resolvePlaceholders(value, lookup);
      } catch (error) {
        throw new Error(`${owner}: ${key} ${(error as Error).message}`, { cause: error });
      }
    }
    return filled;
  }

  private layersOf(kind: Kind, name: string, written: Written): Layers {
    const { options, config } = descriptionOf(kind);
    const owner = this.placeOf(kind, written);
    const rules = { ...options.rules, classifiers: classifierList };
    const instanceName = this.instanceName(kind, name);
    const { enabled: _enabled, instances, ...section } = this.config?.settings[kind] ?? {};
    const onRoutes = this.started?.settings.routes.flatMap((route) => Reflect.get(route, kind) ?? []) ?? [];
    const layers = {
      defaults: options.defaults as Options,
      section,
      decorator: readOptions(owner, rules, this.fillPlaceholders(kind, owner, written.options)),
      instance: instanceName === undefined ? {} : instances![instanceName]!,
      isOnRoute: onRoutes.some((other) => (this.instanceName(kind, other) ?? other) === (instanceName ?? name)),
    };
    return { ...layers, ...config.adjust?.(layers) };
  }

  /** Names a decorator, with the lines and variables that its placeholders read. */
  private placeOf(kind: Kind, { method, options }: Written): string {
    const texts = Object.values(options).filter((value) => typeof value === 'string');
    const keys = texts.flatMap((text) => Array.from(text.matchAll(PLACEHOLDER_KEY), ([, key]) => key!.trim()));
    const places = new Set(keys.flatMap((key) => this.config?.locate(key) ?? []));
    const reads = places.size > 0 ? ` (reading ${[...places].join(', ')})` : '';
    return `${descriptionOf(kind).decorator.name} on ${method}${reads}`;
  }
}
