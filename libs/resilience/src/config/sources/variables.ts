import type { Layers } from '../layers.js';
import { type Schema, stepInto } from '../schema.js';
import { isSameName } from '../spelling.js';
import type { Environment } from './entry.js';

/** Kubernetes sets these for each Service, and one named resilience-jobs must not stop its neighbours. */
function isServiceLink(name: string, value: string, namesSetting: boolean): boolean {
  const isLinkName = /_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP|SCTP)(_.+)?)?)$/.test(name);
  // RESILIENCE_MANAGEMENT_PORT is ours, unless its value is a link's.
  return isLinkName && (!namesSetting || /^(tcp|udp|sctp):\/\//.test(value));
}

/** Adds the `RESILIENCE_*` variables as the last layer, and returns those that name no section. */
export function addVariables(layers: Layers, env: Environment): string[] {
  const { root } = layers;
  const ignored: string[] = [];
  for (const name of Object.keys(env).sort()) {
    if (!name.startsWith('RESILIENCE_') || name === 'RESILIENCE_PROFILES' || env[name] === undefined) continue;
    const entry = { key: name, source: name, text: env[name], isVariable: true };
    const words = name.toLowerCase().split(/_+/).slice(1);
    const all = readings(root.node, words);
    const complete = all.filter(({ isSetting }) => isSetting).map(({ keys }) => keys);
    // Each instance so far that the name fits, as it was declared.
    const declared = complete.flatMap((keys) => {
      const names = root.children.get(keys[0]!)?.children.get(keys[1]!)?.children.keys() ?? [];
      const fitting = keys[1] === 'instances' ? [...names].filter((name) => isSameName(name, keys[2]!)) : [];
      return fitting.map((name) => keys.with(2, name));
    });
    const keys = declared[0] ?? complete[0] ?? all[0]!.keys;
    if (declared.length > 1) {
      const rivals = declared.map((keys) => keys[2]).join(' and ');
      layers.report(entry, `fits the instances ${rivals} alike. Rename one, or set this in a file.`);
    } else if (isServiceLink(name, env[name], complete.length > 0) || !stepInto(root.node, keys[0]!))
      ignored.push(name);
    else layers.write(root, keys, entry);
  }
  return ignored;
}

/** Each way to group the words into keys, shortest first. The last way leaves them as one key, which is not known. */
function readings(node: Schema, words: string[]): { keys: string[]; isSetting: boolean }[] {
  if (words.length === 0) return [{ keys: [], isSetting: node.kind === 'setting' }];
  const known = words.flatMap((_, last) => {
    const step = stepInto(node, words.slice(0, last + 1).join('-'));
    if (!step || (step.node.kind === 'setting' && last < words.length - 1)) return [];
    return readings(step.node, words.slice(last + 1)).map((rest) => ({ ...rest, keys: [step.key, ...rest.keys] }));
  });
  return [...known, { keys: [words.join('-')], isSetting: false }];
}
