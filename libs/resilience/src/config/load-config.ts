import { ResilienceConfigError } from './config.error.js';
import { KeyValues } from './key-values.js';
import { Layers } from './layers.js';
import { type ResilienceConfig, resilienceSchema, type ResilienceSettings } from './resilience.schema.js';
import type { Slot } from './slot.js';
import { entryFromObject } from './sources/entry.js';
import { addFallbacks } from './sources/fallbacks.js';
import { readFiles } from './sources/files.js';
import { activeProfiles } from './sources/profiles.js';
import { addVariables } from './sources/variables.js';
import { validate } from './validate.js';

export interface LoadConfigOptions {
  /** A path or a `file:` URL, which must exist. Default: `application.yaml` or `.yml`, here and in `config/`, if any. */
  file?: string | URL | undefined;
  /** Default: `process.env`. */
  env?: Readonly<Record<string, string | undefined>> | undefined;
}

export interface LoadedConfig {
  readonly settings: ResilienceSettings;
  readonly warnings: string[];
  /** A placeholder's value: from the environment, then from any key of the files, in any spelling. */
  lookup(this: void, key: string): unknown;
  readonly profiles: string[];
  readonly files: string[];
  /** @internal What was written, and where. */
  readonly written: Slot;
  /** @internal */
  readonly values: KeyValues;
}

/** Later wins: the files, `config`, the environment. */
export function loadConfig({
  file,
  env = process.env,
  config,
}: LoadConfigOptions & { config?: ResilienceConfig | undefined } = {}): LoadedConfig {
  const profiles = activeProfiles(env);
  const { paths: files, documents } = readFiles(file, profiles);
  if (config) documents.push([entryFromObject('resilience', config, 'forRoot({ config })')]);

  const values = new KeyValues(env, documents);
  const layers = new Layers(resilienceSchema.node);
  for (const document of documents) layers.addDocument(document);
  addVariables(layers, env);
  addFallbacks(layers, values);
  const settings = validate(layers, values) as ResilienceSettings;

  const { problems, warnings, root: written } = layers;
  if (problems.length > 0) {
    const { compare } = new Intl.Collator('en', { numeric: true });
    throw new ResilienceConfigError(problems.sort((one, other) => compare(one.source, other.source)));
  }
  const foreign = documents.flat().find(({ key }) => /^resilience4j(\.|$)/i.test(key));
  if (foreign) warnings.push(`${foreign.source} resilience4j is not read. Use resilience instead.`);
  return { settings, warnings, lookup: (key) => values.lookup(key), profiles, files, written, values };
}

/**
 * The `resilience` settings from the files and the environment, as plain data.
 * Throws a `ResilienceConfigError` that lists every mistake.
 */
export function loadResilienceConfig({ file, env }: LoadConfigOptions = {}): ResilienceSettings {
  return loadConfig({ file, env }).settings;
}
