import type { GenericSchema } from 'valibot';
import type { Rule } from '../core/options/rules.js';
import type { SettingOptions } from './schema.types.js';

/** The schema as the loader, the `check` command and the generator of the reference walk it. */
export type SchemaNode = SettingNode | SectionNode | CollectionNode;

interface Described {
  readonly description: string;
  readonly validator: GenericSchema;
}

export interface SettingNode extends Described, SettingOptions {
  readonly kind: 'setting';
  readonly rule: Rule<unknown>;
  /** The main spelling, when this is another one. */
  readonly means: string | undefined;
  readonly isList: boolean;
}

export interface SectionNode extends Described {
  readonly kind: 'section';
  /** By the key's plain name. */
  readonly keys: ReadonlyMap<string, Step>;
  readonly whenAbsent: object | undefined;
}

export interface CollectionNode extends Described {
  readonly kind: 'instances' | 'list';
  readonly item: SchemaNode;
}

/** One step down: a setting's key, an instance's name or a list's index, and what is there. */
export interface Step {
  readonly key: string;
  readonly node: SchemaNode;
}
