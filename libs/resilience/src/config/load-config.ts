import { readFileSync } from 'node:fs';
import { type ConfigProblem, Findings, refuseAll } from './config.error.js';
import { checkChaosEnds, checkEmbeddedStore, checkSpringKeys, checkWindowTypes } from './cross-checks.js';
import { CODE_SOURCES, DEFAULTS_SOURCE, type Entry, entryFromObject, type Environment } from './entry.js';
import { type ConfigFiles, PROPERTIES_NOT_READ, readFiles } from './files.js';
import { Layers } from './layers.js';
import { type Lookup, Resolver } from './placeholders.js';
import { type ResilienceConfig, resilienceSchema, type ResilienceSettings } from './resilience.schema.js';
import { type Origin, SettingsReader } from './settings-reader.js';

export interface LoadConfigOptions {
  /** A path or a `file:` URL, which must exist. Default: `application.yaml` or `.yml`, here and in `config/`, if any. */
  file?: string | URL | undefined;
  /** Default: `process.env`. */
  env?: Environment | undefined;
}

interface Sources extends LoadConfigOptions {
  defaults?: ResilienceConfig | undefined;
  config?: ResilienceConfig | undefined;
  extendedConfig?: ResilienceConfig | undefined;
}

export interface LoadedConfig extends ConfigFiles {
  readonly settings: ResilienceSettings;
  /** With any, the settings are incomplete. Only `inspectConfig` gives such a config. */
  readonly problems: ConfigProblem[];
  readonly warnings: string[];
  /** A placeholder's value: from the environment, then from any key of the files, in any spelling. */
  readonly lookup: Lookup;
  /** @internal The file and line, or the variable, that `lookup` reads for a key. */
  readonly locate: (key: string) => string | undefined;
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

export function loadConfig(sources: Sources = {}): LoadedConfig {
  const config = inspectConfig(sources);
  refuseAll(config.problems);
  return config;
}

/** Later wins: `defaults`, the files, `config`, the environment. */
export function inspectConfig({ file, env = process.env, defaults, config, extendedConfig }: Sources): LoadedConfig {
  const { documents: ofFiles, ...fileLists } = readFiles(file, env);
  const inCode = [documentOf(config, CODE_SOURCES.config), documentOf(extendedConfig, CODE_SOURCES.extendedConfig)];
  const documents = [documentOf(defaults, DEFAULTS_SOURCE), ...ofFiles, ...inCode];

  const findings = new Findings();
  const layers = new Layers(resilienceSchema, findings);
  for (const document of documents) layers.add(document);
  const ignoredVariables: string[] = [];
  for (const name of Object.keys(env).sort()) {
    const isOurs = name.startsWith('RESILIENCE_') && name !== 'RESILIENCE_PROFILES' && env[name] !== undefined;
    if (isOurs && !layers.addVariable(name, env[name]!)) ignoredVariables.push(name);
  }

  const resolver = new Resolver(env, documents.flat());
  const reader = new SettingsReader(findings, resolver);
  const settings = reader.read(resilienceSchema, 'resilience', layers.root) as ResilienceSettings;
  const { origins } = reader;
  checkWindowTypes(layers.root, origins, findings);
  checkEmbeddedStore(origins, env, findings);
  checkChaosEnds(origins, env, findings);
  checkSpringKeys(documents.flat(), findings);
  settings.serviceName ??= packageName() || 'application';

  const warnings = [...findings.warnings, ...fileLists.unreadFiles.map((path) => `${path} ${PROPERTIES_NOT_READ}`)];
  if (ignoredVariables.length > 0) {
    warnings.push(`These variables name no setting, and are ignored: ${ignoredVariables.join(', ')}.`);
  }
  const lookup: Lookup = (key) => resolver.lookup(key);
  const locate = (key: string): string | undefined => resolver.find(key)?.source;
  return { settings, warnings, lookup, locate, origins, problems: findings.problems, ...fileLists };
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
