import type { Layers } from '../layers.js';
import { readings, stepInto } from '../locate.js';
import type { SchemaNode, Step } from '../schema-node.js';
import type { Slot } from '../slot.js';
import { kebabCase, nearestKey, plainName } from '../spelling.js';
import type { Environment } from './entry.js';

const PREFIX = 'RESILIENCE_';
const MOST_WORDS = 40;

/** Kubernetes sets these for each Service, and one named resilience-jobs must not stop its neighbours. */
const SERVICE_LINK = /_(SERVICE_HOST|SERVICE_PORT(_.+)?|PORT(_\d+_(TCP|UDP|SCTP)(_.+)?)?)$/;

/** Adds the `RESILIENCE_*` variables as a layer. */
export function addVariables(layers: Layers, env: Environment): void {
  const schema = layers.root.node;
  const ignored: string[] = [];
  const instances = new InstanceNames(layers.root);
  layers.beginLayer();
  for (const name of Object.keys(env)
    .filter((name) => name.startsWith(PREFIX))
    .sort()) {
    if (name === 'RESILIENCE_PROFILES' || env[name] === undefined) continue;
    const entry = { key: name, source: name, value: env[name], isVariable: true };
    const words = name.slice(PREFIX.length).toLowerCase().split('_').filter(Boolean).slice(0, MOST_WORDS);
    const all = [...readings(schema, words, '-')];
    const known = all.flatMap((steps) => instances.respell(steps));
    const steps = known[0] ?? all[0];
    if (known.length > 1) {
      const names = known.map((steps) => steps[2]?.key).join(' and ');
      layers.report(entry, `fits the instances ${names} alike. Rename one, or set this in a file.`);
    } else if (steps) {
      if (known.length === 0) instances.declare(steps);
      layers.write(layers.root, steps, entry);
    } else if (SERVICE_LINK.test(name) || !firstStep(schema, words)) {
      ignored.push(name);
    } else {
      layers.report(entry, `is not a setting. ${adviceFor(schema, words, 'RESILIENCE')}`);
    }
  }
  if (ignored.length > 0)
    layers.warnings.push(`These variables are no settings, and are ignored: ${ignored.join(', ')}.`);
}

/** The instances that have been declared so far. */
class InstanceNames {
  private readonly names = new Map<string, string[]>();

  constructor(root: Slot) {
    for (const [section, slot] of root.children) {
      for (const name of slot.children.get('instances')?.children.keys() ?? [])
        this.like(section, name).push(name);
    }
  }

  /** The same steps once for each declared instance that they fit, with its name as it was declared. */
  respell(steps: Step[]): Step[][] {
    const [section, instances, instance] = steps as [Step, Step?, Step?];
    if (!instance || instances?.node.kind !== 'instances') return [];
    return this.like(section.key, instance.key).map((key) => steps.with(2, { ...instance, key }));
  }

  /** Notes the new instance that the steps name, if any, so that other variables find it. */
  declare([section, instances, instance]: Step[]): void {
    if (instance && instances?.node.kind === 'instances')
      this.like(section!.key, instance.key).push(instance.key);
  }

  private like(section: string, name: string): string[] {
    const id = `${section}.${plainName(name)}`;
    if (!this.names.has(id)) this.names.set(id, []);
    return this.names.get(id)!;
  }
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
