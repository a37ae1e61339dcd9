import { readFileSync } from 'node:fs';
import { Findings, ResilienceConfigError } from './config.error.js';
import { checkChaosEnds, checkEmbeddedStore, checkSpringKeys, checkWindowTypes } from './cross-checks.js';
import { PROPERTIES_NOT_READ } from './hints/syntax.js';
import { Layers } from './layers.js';
import type { Lookup } from './placeholders.js';
import { type ResilienceConfig, resilienceSchema, type ResilienceSettings } from './resilience.schema.js';
import { Resolver } from './resolver.js';
import { type Origin, SettingsReader } from './settings-reader.js';
import {
  CONFIG_SOURCE,
  DEFAULTS_SOURCE,
  EXTENSION_SOURCE,
  type Entry,
  entryFromObject,
  type Environment,
} from './sources/entry.js';
import { readFiles } from './sources/files.js';
import { addVariables } from './sources/variables.js';

export interface LoadConfigOptions {
  /** A path or a `file:` URL, which must exist. Default: `application.yaml` or `.yml`, here and in `config/`, if any. */
  file?: string | URL | undefined;
  /** Default: `process.env`. */
  env?: Environment | undefined;
}

interface ConfigSources extends LoadConfigOptions {
  defaults?: ResilienceConfig | undefined;
  config?: ResilienceConfig | undefined;
  extendedConfig?: ResilienceConfig | undefined;
}

export interface LoadedConfig {
  readonly settings: ResilienceSettings;
  readonly warnings: string[];
  /** A placeholder's value: from the environment, then from any key of the files, in any spelling. */
  readonly lookup: Lookup;
  readonly files: string[];
  /** @internal The files that hold no key. */
  readonly emptyFiles: string[];
  /** @internal Every path that would be read, were there a file. */
  readonly possibleFiles: string[];
  /** @internal The file and line, or the variable, that `lookup` reads for a key. */
  readonly locate: (key: string) => string | undefined;
  /** @internal The `.properties` files that hold settings of ours, and are not read. */
  readonly unreadFiles: string[];
  /** @internal By the setting's path. */
  readonly origins: Map<string, Origin>;
}

/**
 * The `resilience` settings from the files and the environment, as plain data.
 * Throws a `ResilienceConfigError` that lists every mistake.
 */
export function loadResilienceConfig({ file, env }: LoadConfigOptions = {}): ResilienceSettings {
  return loadConfig({ file, env }).settings;
}

/** Later wins: `defaults`, the files, `config`, the environment. */
export function loadConfig({
  file,
  env = process.env,
  defaults,
  config,
  extendedConfig,
}: ConfigSources = {}): LoadedConfig {
  const { documents: ofFiles, ...fileLists } = readFiles(file, env);
  const inCode = [documentOf(config, CONFIG_SOURCE), documentOf(extendedConfig, EXTENSION_SOURCE)];
  const documents = [documentOf(defaults, DEFAULTS_SOURCE), ...ofFiles, ...inCode];

  const findings = new Findings();
  const layers = new Layers(resilienceSchema, findings);
  for (const document of documents) layers.add(document);
  const ignoredVariables = addVariables(layers, env, findings);

  const resolver = new Resolver(env, documents);
  const reader = new SettingsReader(findings, resolver);
  const settings = reader.read(resilienceSchema, 'resilience', layers.root) as ResilienceSettings;
  const { origins } = reader;
  checkWindowTypes(layers.root, origins, findings);
  checkEmbeddedStore(origins, env, findings);
  checkChaosEnds(origins, env, findings);
  checkSpringKeys(documents, findings);
  if (findings.problems.length > 0) throw new ResilienceConfigError(findings.problems);
  settings.serviceName ??= packageName() || 'application';

  const warnings = [...findings.warnings, ...fileLists.unreadFiles.map((path) => `${path} ${PROPERTIES_NOT_READ}`)];
  if (ignoredVariables.length > 0) {
    warnings.push(`These variables name no setting, and are ignored: ${ignoredVariables.join(', ')}.`);
  }
  const lookup: Lookup = (key) => resolver.lookup(key);
  const locate = (key: string): string | undefined => resolver.find(key)?.source;
  return { settings, warnings, lookup, locate, origins, ...fileLists };
}

/** @internal Whether all that is set under `path` comes from `forRoot({ defaults })`, which serves other apps too. */
export function isOnlyInDefaults({ origins }: LoadedConfig, path: string): boolean {
  const sources = new Set<string>();
  for (const [key, { source }] of origins) {
    if (key.startsWith(`${path}.`) && source !== 'default') sources.add(source);
  }
  return sources.size === 1 && sources.has(DEFAULTS_SOURCE);
}

function documentOf(subtree: ResilienceConfig | undefined, source: string): Entry[] {
  return subtree ? [entryFromObject('resilience', subtree, source)] : [];
}

function packageName(): string | undefined {
  try {
    const text = new TextDecoder().decode(readFileSync('package.json'));
    return JSON.parse(text).name;
  } catch {
    return undefined;
  }
}
