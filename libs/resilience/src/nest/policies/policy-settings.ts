import { resolvePlaceholders } from '../../config/placeholders.js';
import { kebabCase, plainName } from '../../config/spelling.js';
import type { Layers, Options } from '../../core/engine/description.js';
import { classifierList } from '../../core/failure/classifier.js';
import { readOptions } from '../../core/options/read-options.js';
import { ALL_KINDS, descriptionOf, type Kind } from '../../core/policy-kinds.js';

type Sections = { [K in Kind]?: { enabled: boolean; instances: Record<string, Options> } } & {
  routes?: readonly { [K in Kind]?: string | undefined }[];
};

export function instancesKey(kind: Kind): string {
  return `resilience.${kebabCase(kind)}.instances`;
}

/** The options of this kind that are objects with options of their own, such as a retry's `budget`. */
export function groupsOf(kind: Kind): string[] {
  return Object.keys(descriptionOf(kind).config.groups ?? {});
}

/** Lays the config around what a decorator says. */
export class PolicySettings {
  private readonly instancesByPlainName = new Map<string, string[]>();

  constructor(
    private readonly sections: Sections = {},
    private readonly lookup: (key: string) => unknown = () => undefined,
  ) {
    for (const kind of ALL_KINDS) {
      for (const name of this.instanceNames(kind)) {
        const key = `${kind} ${plainName(name)}`;
        this.instancesByPlainName.set(key, [...(this.instancesByPlainName.get(key) ?? []), name]);
      }
    }
  }

  isEnabled(kind: Kind): boolean {
    return this.sections[kind]?.enabled !== false;
  }

  instanceNames(kind: Kind): string[] {
    return Object.keys(this.instancesOf(kind));
  }

  /** The config's name for a policy. An environment variable cannot spell `SmsClient.send`, so it need not. */
  instanceName(kind: Kind, name: string): string | undefined {
    if (Object.hasOwn(this.instancesOf(kind), name)) return name;
    const [fitting, another] = this.instancesByPlainName.get(`${kind} ${plainName(name)}`) ?? [];
    if (another === undefined) return fitting;
    throw new Error(`${instancesKey(kind)} has ${fitting} and ${another}, which both fit "${name}". Keep one.`);
  }

  /** What identifies a policy: all the spellings that match one instance are one policy. */
  identify(kind: Kind, name: string): string {
    return this.instanceName(kind, name) ?? name;
  }

  /** The options of the policy `name`, given what the decorator on the method `source` says. */
  resolve(kind: Kind, name: string, source: string, written: Options): Options {
    const layers = this.layersOf(kind, name, source, written);
    const { defaults, section, decorator, instance } = { ...layers, ...descriptionOf(kind).config.adjust?.(layers) };
    const options = { ...defaults, ...section, ...decorator, ...instance };

    for (const group of groupsOf(kind)) {
      const parts = [section, decorator, instance].flatMap((layer) => layer[group] ?? []);
      if (parts.length > 0) options[group] = Object.assign({}, ...parts);
    }
    return options;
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
    const { decorator, options } = descriptionOf(kind);
    const owner = `${decorator.name} on ${source}`;
    const rules = { ...options.rules, classifiers: classifierList };
    const instanceName = this.instanceName(kind, name);
    const { enabled: _enabled, instances: _instances, ...section } = this.sections[kind] ?? {};
    return {
      defaults: options.defaults as Options,
      section,
      decorator: readOptions(owner, rules, this.fillPlaceholders(kind, owner, written)),
      instance: instanceName === undefined ? {} : this.instancesOf(kind)[instanceName]!,
      isOnRoute: this.isOnRoute(kind, name),
    };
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
        if (typeof value === 'string') filled[key] = resolvePlaceholders(value, this.lookup);
      } catch (error) {
        throw new Error(`${owner}: ${key} ${(error as Error).message}`, { cause: error });
      }
    }
    return filled;
  }
}
