import { readFileSync } from 'node:fs';
import { ResilienceConfigError } from './config.error.js';
import { Layers } from './layers.js';
import { type Lookup, Resolver } from './placeholders.js';
import { type ResilienceConfig, resilienceSchema, type ResilienceSettings } from './resilience.schema.js';
import { type Origin, SettingsReader } from './settings-reader.js';
import { entryFromObject, type Environment } from './sources/entry.js';
import { readFiles } from './sources/files.js';
import { addVariables } from './sources/variables.js';

export interface LoadConfigOptions {
  /** A path or a `file:` URL, which must exist. Default: `application.yaml` or `.yml`, here and in `config/`, if any. */
  file?: string | URL | undefined;
  /** Default: `process.env`. */
  env?: Environment | undefined;
}

export interface LoadedConfig {
  readonly settings: ResilienceSettings;
  readonly warnings: string[];
  /** A placeholder's value: from the environment, then from any key of the files, in any spelling. */
  readonly lookup: Lookup;
  readonly files: string[];
  /** @internal By the setting's path. */
  readonly origins: Map<string, Origin>;
}

/** Later wins: the files, `config`, the environment. */
export function loadConfig(options: LoadConfigOptions & { config?: ResilienceConfig | undefined } = {}): LoadedConfig {
  const { file, env = process.env, config } = options;
  const { files, documents } = readFiles(file, env);
  if (config) documents.push([entryFromObject('resilience', config, 'forRoot({ config })')]);
  const layers = new Layers(resilienceSchema, documents);
  const ignored = addVariables(layers, env);
  const resolver = new Resolver(env, documents);
  const reader = new SettingsReader(layers, resolver);
  const settings = reader.read(resilienceSchema, 'resilience', layers.root) as ResilienceSettings;
  if (layers.problems.length > 0) throw new ResilienceConfigError(layers.problems);
  settings.serviceName ??= packageName() || 'application';

  const { warnings } = layers;
  const foreign = documents.flat().find(({ key }) => /^resilience4j(\.|$)/i.test(key));
  if (foreign) warnings.push(`${foreign.source} resilience4j is not read. Move its settings under resilience.`);
  if (ignored.length > 0) warnings.push(`These variables name no setting, and are ignored: ${ignored.join(', ')}.`);
  return { settings, warnings, lookup: (key) => resolver.lookup(key), files, origins: reader.origins };
}

function packageName(): string | undefined {
  try {
    return JSON.parse(new TextDecoder().decode(readFileSync('package.json'))).name;
  } catch {
    return undefined;
  }
}

/**
 * The `resilience` settings from the files and the environment, as plain data.
 * Throws a `ResilienceConfigError` that lists every mistake.
 */
export function loadResilienceConfig({ file, env }: LoadConfigOptions = {}): ResilienceSettings {
  return loadConfig({ file, env }).settings;
}
