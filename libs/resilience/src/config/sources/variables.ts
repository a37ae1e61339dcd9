import type { Layers } from '../layers.js';
import { readings, stepInto } from '../locate.js';
import type { SchemaNode, Step } from '../schema-node.js';
import type { Slot } from '../slot.js';
import { kebabCase, nearestKey } from '../spelling.js';
import type { Environment } from './entry.js';

const PREFIX = 'RESILIENCE_';
const MOST_WORDS = 40;

/** Kubernetes sets these for each Service, and one named resilience-jobs must not stop its neighbours. */
const SERVICE_LINK = /_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP|SCTP)(_.+)?)?)$/;

/** Adds the `RESILIENCE_*` variables as a layer. */
export function addVariables(layers: Layers, env: Environment): void {
  const { root, warnings } = layers;
  const ignored: string[] = [];
  const names = Object.keys(env).filter((name) => name.startsWith(PREFIX) && env[name] !== undefined);
  layers.beginLayer();
  for (const name of names.filter((name) => name !== 'RESILIENCE_PROFILES').sort()) {
    const entry = { key: name, source: name, value: env[name], isVariable: true };
    const words = name.slice(PREFIX.length).toLowerCase().split('_').filter(Boolean).slice(0, MOST_WORDS);
    const all = [...readings(root.node, words, '-')];
    const declared = all.flatMap((steps) => withDeclaredName(root, steps));
    if (declared.length > 1) {
      const rivals = declared.map((steps) => steps[2]?.key).join(' and ');
      layers.report(entry, `fits the instances ${rivals} alike. Rename one, or set this in a file.`);
    } else if (all[0]) {
      layers.write(root, declared[0] ?? all[0], entry);
    } else if (SERVICE_LINK.test(name) || !firstStep(root.node, words)) {
      ignored.push(name);
    } else {
      layers.report(entry, `is not a setting. ${adviceFor(root.node, words, 'RESILIENCE')}`);
    }
  }
  if (ignored.length > 0) warnings.push(`These variables name no setting: ${ignored.join(', ')}.`);
}

/** The steps once for each instance so far that they fit, with its name as it was declared. */
function withDeclaredName(root: Slot, steps: Step[]): Step[][] {
  const [section, , instance] = steps;
  if (steps[1]?.node.kind !== 'instances') return [];
  const names = root.children.get(section!.key)?.children.get('instances')?.namesLike(instance!.key) ?? [];
  return names.map((key) => steps.with(2, { ...instance!, key }));
}

/** The section or list that the first words name, and the words after them. */
function firstStep(node: SchemaNode, words: string[]): [Step, string[]] | undefined {
  for (let count = 1; count <= words.length; count++) {
    const step = stepInto(node, words.slice(0, count).join('-'));
    if (step && step.node.kind !== 'setting') return [step, words.slice(count)];
  }
  return undefined;
}

function adviceFor(node: SchemaNode, words: string[], prefix: string): string {
  const variable = (key: string): string => kebabCase(key).replaceAll('-', '_').toUpperCase();
  const [step, rest = []] = firstStep(node, words) ?? [];
  if (step) return adviceFor(step.node, rest, `${prefix}_${variable(step.key)}`);
  if (node.kind !== 'section') return `Write ${prefix}_0_ and a setting's name.`;
  const keys = [...node.keys.values()].map(({ key }) => key);
  // An instance's name may have more words than the one that was taken for it.
  const endings = words.map((_, index) => nearestKey(words.slice(index).join(''), keys));
  const index = endings.findIndex(Boolean);
  if (index < 0) return `After ${prefix}_ choose from ${keys.map(variable).join(', ')}.`;
  const name = prefix.includes('_INSTANCES_') ? words.slice(0, index).map(variable) : [];
  return `Did you mean ${[prefix, ...name, variable(endings[index]!)].join('_')}?`;
}
