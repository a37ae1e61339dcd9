import { isDeepStrictEqual } from 'node:util';
import type { Options } from '../core/engine/description.js';
import type { Policy, PolicyOptions } from '../core/engine/policy.js';
import type { Classifiers } from '../core/failure/classifier.js';
import { descriptionOf, type Kind } from '../core/policy-kinds.js';
import { instancesKey, type PolicySettings } from './policy-settings.js';

/** Given to every policy of an app. */
export type CommonOptions = Omit<PolicyOptions, 'name'>;

/** What an app's code says of one policy. With the settings, that is enough to build it. */
export class PolicyEntry {
  /** The options that decorators give it, each with its method. Those that only name it join in. */
  readonly sources = new Map<Options, string>();
  /** Whether a decorator gives it a key. */
  isKeyed = false;
  policy: Policy | undefined = undefined;

  constructor(
    readonly kind: Kind,
    /** The spelling in which the policy was first named. */
    readonly name: string,
  ) {}

  /** The first decorator that gives options, which all others must agree with. */
  get firstSource(): { source: string; written: Options } {
    const [first] = this.sources;
    return { written: first?.[0] ?? {}, source: first?.[1] ?? this.name };
  }

  /** The options that it gets while its section is on. */
  optionsUnder(settings: PolicySettings): Options {
    const { source, written } = this.firstSource;
    return settings.resolve(this.kind, this.name, source, written);
  }

  /** `kept` wins over the settings. */
  build(settings: PolicySettings, common: CommonOptions, kept: Options = {}): Policy {
    const { kind, name } = this;
    const { type, decorator, config, options: spec } = descriptionOf(kind);
    for (const [options, source] of this.sources) this.checkAgreement(settings, options, source);

    const written: Options = { ...this.optionsUnder(settings), ...(this.isKeyed && { perKey: true }) };
    const options: Options = { ...(settings.isEnabled(kind) ? written : config.whenOff(written)), ...kept };
    if (spec.required && options[spec.required] === undefined) {
      const advice = `Give it one, or set it in ${instancesKey(kind)}.${name}.`;
      throw new Error(`${decorator.name} "${name}" has no ${spec.required}. ${advice}`);
    }

    const ownClassifiers = (options.classifiers ?? []) as Classifiers;
    const classifiers = [...ownClassifiers, ...(common.classifiers ?? [])];
    return new type({ ...options, ...common, name, classifiers } as never);
  }

  checkAgreement(settings: PolicySettings, options: Options, source: string): void {
    const { kind, name, sources } = this;
    const first = this.optionsUnder(settings);
    const other = settings.resolve(kind, name, source, options);
    const differing = Object.keys({ ...first, ...other }).filter((key) => !isDeepStrictEqual(first[key], other[key]));
    if (differing.length === 0) return;

    const [firstSource = 'an earlier call'] = sources.values();
    throw new Error(
      `${descriptionOf(kind).decorator.name} "${name}" has conflicting options on ${firstSource} and ${source}: ` +
        `${differing.join(', ')}. Give the options in one place, and only the name in the others.`,
    );
  }
}
