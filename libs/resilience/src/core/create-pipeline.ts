import type { ExecuteOptions, Work } from './engine/call.js';
import type { PolicyDescription } from './engine/description.js';
import { PolicyPipeline } from './engine/pipeline.js';
import { POLICY_RULES, type PolicyOptions } from './engine/options.js';
import { Policy } from './engine/policy.js';
import { readOptions } from './options/read-options.js';
import { callback, objectWhere, type Rule } from './options/rules.js';
import { DESCRIPTIONS, type Kind, type OptionsOf, type PolicyOf } from './policy-kinds.js';

type PolicyEntries = { [K in Kind]?: OptionsOf<K> | PolicyOf<K> };

/** Each policy is given as options, or as an instance to share with other pipelines. */
export interface PipelineOptions extends PolicyOptions, PolicyEntries {
  /** Draws the retry's jitter, from [0, 1). Default: `Math.random`. */
  random?: () => number;
}

/** Policies in their fixed order, whatever the order that they were given in. */
export interface Pipeline {
  readonly name: string;
  execute<T>(work: Work<T>, options?: ExecuteOptions): Promise<T>;
}

const RULES = {
  ...POLICY_RULES,
  ...Object.fromEntries(DESCRIPTIONS.map((description) => [description.kind, entryRule(description)])),
  random: callback(),
};

/** Combines policies. Those given as options take the pipeline's name and clock. */
export function createPipeline(options: PipelineOptions = {}): Pipeline {
  readOptions('createPipeline', RULES, options);
  const policies = DESCRIPTIONS.flatMap((description) => {
    const entry = options[description.kind];
    if (!entry) return [];
    return entry instanceof Policy ? entry : createPolicy(description, entry, options);
  });

  const { name = options.retry?.name ?? 'default', clock = options.retry?.clock, onEvent, classifiers } = options;
  return new PolicyPipeline(policies, { name, clock, onEvent, classifiers });
}

function entryRule({ type }: PolicyDescription): Rule<object> {
  return objectWhere(`options or a ${type.name}`, (entry) => entry instanceof type || !(entry instanceof Policy));
}

function createPolicy({ type, options: spec }: PolicyDescription, own: object, pipeline: PipelineOptions): Policy {
  const { name, clock, onEvent, random } = pipeline;
  const lent = 'random' in spec.rules ? { name, clock, onEvent, random } : { name, clock, onEvent };
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return new type({ ...lent, ...Object.fromEntries(given) } as never);
}
