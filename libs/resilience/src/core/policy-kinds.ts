import type { PolicyDescription } from './engine/description.js';
import { POLICIES } from './policies/index.js';

export type AnyDescription = (typeof POLICIES)[number];
export type Kind = AnyDescription['kind'];

type ClassOf<K extends Kind> = Extract<AnyDescription, { kind: K }>['type'];
export type PolicyOf<K extends Kind> = InstanceType<ClassOf<K>>;
export type OptionsOf<K extends Kind> = NonNullable<ConstructorParameters<ClassOf<K>>[0]>;

/** The list, for code that treats all policies alike. */
export const DESCRIPTIONS: readonly (PolicyDescription & { kind: Kind })[] = POLICIES;

export const ALL_KINDS = DESCRIPTIONS.map(({ kind }) => kind);

export function descriptionOf(kind: Kind): PolicyDescription {
  return DESCRIPTIONS[ALL_KINDS.indexOf(kind)]!;
}
