import type { Findings } from '../config.error.js';
import type { Layers, Slot } from '../layers.js';
import { type Schema, stepInto } from '../schema.js';
import { isSameName } from '../spelling.js';
import type { Entry, Environment } from './entry.js';

/** Kubernetes sets these for each Service, and one named resilience-jobs must not stop its neighbours. */
const SERVICE_LINK_NAME = /_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP|SCTP)(_.+)?)?)$/;
const SERVICE_LINK_ADDRESS = /^(tcp|udp|sctp):\/\//;

/** One way to group a variable's words into keys: `RETRY_MAX_DELAY` as `retry`, `maxDelay`. */
interface Grouping {
  readonly keys: string[];
  readonly endsAtSetting: boolean;
}

/** Adds the `RESILIENCE_*` variables as the last layer, and returns those that name no section. */
export function addVariables(layers: Layers, env: Environment, findings: Findings): string[] {
  const { root } = layers;
  const ignored: string[] = [];
  for (const entry of variablesIn(env)) {
    const words = entry.key.toLowerCase().split(/_+/).slice(1);
    const groupings = groupingsOf(words, root.node);
    const ofSettings = groupings.filter(({ endsAtSetting }) => endsAtSetting).map(({ keys }) => keys);
    const ofDeclaredInstances = ofSettings.flatMap((keys) => withDeclaredInstance(keys, root));

    if (ofDeclaredInstances.length > 1) {
      const names = ofDeclaredInstances.map(([, , name]) => name).join(' and ');
      findings.addProblem(entry, `fits the instances ${names} alike. Rename one, or set this in a file.`);
      continue;
    }

    // A name that fits no setting is written too, and the layers then report the key at which it goes wrong.
    const keys = ofDeclaredInstances[0] ?? ofSettings[0] ?? groupings[0]!.keys;
    const namesSection = stepInto(root.node, keys[0]!) !== undefined;
    if (namesSection && !isServiceLink(entry, ofSettings.length > 0)) layers.write(root, keys, entry);
    else ignored.push(entry.key);
  }
  return ignored;
}

function variablesIn(env: Environment): Entry[] {
  return Object.keys(env)
    .filter((name) => name.startsWith('RESILIENCE_') && name !== 'RESILIENCE_PROFILES')
    .filter((name) => env[name] !== undefined)
    .sort()
    .map((name) => ({ key: name, source: name, text: env[name], isVariable: true }));
}

/** Each way to group the words under `node`, with the shortest first key first. */
function groupingsOf(words: string[], node: Schema): Grouping[] {
  if (words.length === 0) return [{ keys: [], endsAtSetting: node.kind === 'setting' }];

  const groupings: Grouping[] = [];
  for (let keyLength = 1; keyLength <= words.length; keyLength++) {
    const step = stepInto(node, words.slice(0, keyLength).join('-'));
    const wordsLeft = words.slice(keyLength);
    if (!step || (step.node.kind === 'setting' && wordsLeft.length > 0)) continue;
    for (const { keys, endsAtSetting } of groupingsOf(wordsLeft, step.node)) {
      groupings.push({ keys: [step.key, ...keys], endsAtSetting });
    }
  }
  const asUnknownKey = { keys: [words.join('-')], endsAtSetting: false };
  return [...groupings, asUnknownKey];
}

/** The keys again for each instance so far that their name fits, with that name as it was declared. */
function withDeclaredInstance(keys: string[], root: Slot): string[][] {
  const [section = '', collection, name = '', ...setting] = keys;
  if (collection !== 'instances') return [];
  const declaredNames = root.children.get(section)?.children.get(collection)?.children.keys() ?? [];
  return [...declaredNames]
    .filter((declared) => isSameName(declared, name))
    .map((declared) => [section, collection, declared, ...setting]);
}

/** RESILIENCE_MANAGEMENT_PORT has a link's name and is also a setting's, so there the value decides. */
function isServiceLink({ key, text = '' }: Entry, namesSetting: boolean): boolean {
  return SERVICE_LINK_NAME.test(key) && (!namesSetting || SERVICE_LINK_ADDRESS.test(text));
}
