import type { Series } from './description.js';
import type { Policy } from './policy.js';

type Keyed = Policy & { readonly states: { readonly size: number; readonly overflows: number } };

/** What a policy that holds for each key publishes of its keys. The keys themselves are in no metric. */
export function keySeries(prefix: string): Series<Keyed>[] {
  return [
    {
      name: `${prefix}_keys`,
      help: 'Keys that have a state of their own.',
      value: ({ isKeyed, states }) => (isKeyed ? states.size : undefined),
    },
    {
      name: `${prefix}_key_overflows_total`,
      help: 'Times that a key shared the common state, because max-keys were in use.',
      value: ({ isKeyed, states }) => (isKeyed ? states.overflows : undefined),
    },
  ];
}
