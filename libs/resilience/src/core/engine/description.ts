import type { PipelineInfo } from './call.js';
import type { Fields } from './events.js';
import type { Options, OptionsSpec } from './options.js';
import type { Policy } from './policy.js';

/** All that the rest of the library knows of one kind of policy. */
export interface PolicyDescription<P extends Policy = Policy> {
  /** Its key in a pipeline's options and in the config. */
  readonly kind: string;
  readonly type: new (options: never) => P;
  readonly options: OptionsSpec;
  readonly decorator: DecoratorDescription;
  readonly config: ConfigDescription;
  readonly series: readonly Series<P>[];
  /** What it is doing now, for `ResilienceRegistry.describe()`. */
  state?(policy: P): Fields;
  /** For the table at start: what the policy makes of the worst case of all that lies inside it. */
  worstCase?(policy: P, inner: WorstCase): WorstCase;
}

type PolicyClass = new (options: never) => Policy;

/** A description whose kind, class and options keep their own types, from which users' types are made. */
export type Described<Kind, Class extends PolicyClass, Spec> = { kind: Kind; type: Class; options: Spec } & Omit<
  PolicyDescription<InstanceType<Class>>,
  'kind' | 'type' | 'options'
>;

export function describePolicy<Kind extends string, Class extends PolicyClass, Spec extends OptionsSpec>(
  description: Described<Kind, Class, Spec>,
): Described<Kind, Class, Spec> {
  return description;
}

export interface DecoratorDescription {
  /** As users write it: `@Retryable`. */
  readonly name: string;
  /** The option that a bare number or duration stands for. Any other text is the policy's name. */
  readonly shorthand?: string;
  /** Why the options cannot work on this method, as the rest of a sentence that begins with its name. */
  objectTo?(options: Options, method: DecoratedMethod): string | undefined;
}

export interface DecoratedMethod {
  readonly isObservable: boolean;
  /** What holds its sibling methods. Unknown while its class is being defined, since a subclass may add some. */
  readonly holder: object | undefined;
}

export interface ConfigDescription {
  /** Options that a running policy cannot change. */
  readonly needRestart?: readonly string[];
  /** Changes the layers before they are merged, for defaults that depend on where an option is written. */
  adjust?(layers: Layers): Partial<Layers>;
  /** Options that let every call by, for code that asks for the policy while its section is turned off. */
  whenOff(written: Options): Options;
  /** Whether methods keep it even then. */
  staysWhenOff?(written: Options): boolean;
  /** What is lost by turning it off, where that is more than protection: `the lock`. */
  lostWhenOff?(written: Options): string | undefined;
}

/** Where a policy's options come from. Later wins. */
export interface Layers {
  readonly defaults: Options;
  readonly section: Options;
  readonly decorator: Options;
  readonly instance: Options;
  /** Whether `resilience.routes` names the policy. */
  readonly isOnRoute: boolean;
}

/** A metric, which is read at scrape time. A name that ends in `_total` makes it a counter. Undefined is left out. */
export type Series<P> = {
  readonly name: string;
  readonly help: string;
  /** How a gauge is combined over the processes of a `cluster`. Default: their sum. */
  readonly aggregator?: 'max' | 'average';
} & (
  | { value(policy: P): number | undefined }
  | { byOutcome(policy: P): Counts }
  | { byMethodAndOutcome(policy: P, method: PipelineInfo): Counts }
);

export type Counts = Readonly<Record<string, number>>;

export interface WorstCase {
  readonly attempts: number;
  readonly timeLimit: number | undefined;
  /** The longest that a caller can wait, leaving aside a queue that has no bound. */
  readonly longest: number;
  readonly hasUnboundedQueue: boolean;
  /** Other waits that `longest` leaves out, and that the policies cannot bound: `its fallback`. */
  readonly plus?: readonly string[];
}
