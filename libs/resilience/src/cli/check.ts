import { type ConfigProblem, refuse, ResilienceConfigError } from '../config/config.error.js';
import { inspectConfig, type LoadedConfig } from '../config/load-config.js';
import { MASK, maskCredentials, printable } from '../config/secrets.js';
import type { Environment } from '../config/entry.js';
import { PROPERTIES_NOT_READ } from '../config/files.js';
import { PACKAGES } from '../jobs/stores/store-driver.js';
import { type PackageName, packageWarnings } from '../packages/optional-packages.js';
import { storeKindOf } from '../stores/store-url.js';
import type { MethodReport, PreviewApp } from './app/preview-app.js';

const SERVICE_NAME = 'resilience.service-name';
const NOTES_COLUMN = 70;

export interface CheckOptions {
  readonly file: string | undefined;
  /** The file of the app's root module. */
  readonly app?: string | undefined;
  readonly profiles: string[];
  readonly strict?: boolean | undefined;
  /** Asked once the app is loaded, since its `ConfigModule` may add `.env`. */
  readonly environment: () => Environment;
}

interface ShownSetting {
  key: string;
  value: unknown;
  source: string;
  writtenAs?: string;
  placeholders: string[];
}

interface Report {
  valid: boolean;
  service?: string;
  files?: string[];
  problems: ConfigProblem[];
  warnings: string[];
  settings?: ShownSetting[];
  methods?: MethodReport[] | undefined;
  worstCaseTable?: string | undefined;
}

/** Validates the configuration, and with `app` the code that it is for. */
export async function check(options: CheckOptions): Promise<Report> {
  try {
    if (options.app === undefined) return reportOn(options);
    const { loadApp } = await import('./app/load-app.js');
    return reportOn(options, await loadApp(options.app));
  } catch (error) {
    const unexpected = { source: 'check:', message: (error as Error).message };
    return {
      valid: false,
      problems: error instanceof ResilienceConfigError ? error.problems : [unexpected],
      warnings: [],
    };
  }
}

function reportOn({ file, profiles, strict, environment }: CheckOptions, app?: PreviewApp): Report {
  const config = inspectConfig({ ...app?.options, file: file ?? app?.options?.file, env: environment() });
  const { files, origins } = config;
  const [unread] = config.unreadFiles;
  if (files.length === 0 && unread) refuse(unread, PROPERTIES_NOT_READ);
  // An app may do without a file, but a check that was run in the wrong folder must not pass.
  if (files.length === 0 && !app)
    refuse('application.yaml', `is not in ${process.cwd()} or its config/. Name the file.`);

  const ofApp = app?.inspect(config);
  const problems = [
    ...config.problems,
    ...unknownProfiles(profiles, config),
    ...openDashboard(config, app),
    ...(ofApp?.problems ?? []),
  ];
  // A file alone may be checked where its app is not installed.
  const ofPackages = packageWarnings(packagesInUse(config), { mayBeMissing: !app });
  const warnings = [...config.warnings, ...ofPackages, ...(ofApp?.warnings ?? [])];
  if (config.settings.chaos.enabled) warnings.push('resilience.chaos.enabled is true, which injects faults.');
  const isAllDefault = [...origins.values()].every(({ source }) => source === 'default');
  if (isAllDefault && problems.length === 0) warnings.push('Nothing is set under resilience.');
  if (strict) problems.push(...warnings.splice(0).map((message) => ({ source: '--strict:', message })));

  const valid = problems.length === 0;
  const { methods, worstCaseTable } = ofApp ?? {};
  const report = { valid, service: config.settings.serviceName, files, problems, warnings, methods, worstCaseTable };
  return valid ? { ...report, settings: settingsOf(config) } : report;
}

/** An app may have any version of a package whose feature is off. */
function packagesInUse({ settings }: LoadedConfig): PackageName[] {
  const { jobs, sharedLimits, idempotency, metrics, tracing } = settings;
  const names: PackageName[] = jobs?.enabled && jobs.url ? [...PACKAGES[storeKindOf(jobs.url)]] : [];
  for (const url of [sharedLimits.url, idempotency.url]) {
    if (url) names.push(...PACKAGES[storeKindOf(url)].filter((name) => name !== 'bullmq'));
  }
  if (metrics.enabled) names.push('prom-client');
  if (tracing.enabled) names.push('@opentelemetry/api');
  return names;
}

function unknownProfiles(asked: string[], config: LoadedConfig): ConfigProblem[] {
  const unknown = asked.filter((name) => name !== 'default' && config.unknownProfiles.includes(name));
  const message = 'has no file and no document. Is its name spelled right? For no profile, name default.';
  return unknown.map((name) => ({ source: `--profile ${name}`, message }));
}

/** The start refuses it too, but only `forRoot` knows of `authorize`. */
function openDashboard({ settings: { jobs }, origins }: LoadedConfig, app?: PreviewApp): ConfigProblem[] {
  if (!jobs?.enabled || !jobs.dashboard.enabled) return [];
  const { username, password, access } = jobs.dashboard;
  const mayAuthorize = app && (!app.options || app.options.authorize);
  const hasHalfItsCredentials = Boolean(username) !== Boolean(password);
  if (!hasHalfItsCredentials && (password || access || mayAuthorize)) return [];

  const ways = 'both username and password, access: local, or an authorize function in forRoot (seen with --app)';
  const { source } = origins.get('resilience.jobs.dashboard.enabled')!;
  return [{ source, message: `resilience.jobs.dashboard would be open to anyone. It needs ${ways}.` }];
}

function settingsOf({ origins, settings }: LoadedConfig): ShownSetting[] {
  const shown = Array.from(origins, ([key, { node, value, source, writtenAs, placeholders }]) => {
    const masked = typeof value === 'string' ? maskCredentials(value) : value;
    return {
      key,
      value: node.secret || placeholders?.holdsSecret ? MASK : masked,
      source,
      writtenAs: writtenAs?.split('.').at(-1),
      placeholders: [...(placeholders?.sources ?? [])],
    };
  });
  if (origins.has(SERVICE_NAME)) return shown;
  return [{ key: SERVICE_NAME, value: settings.serviceName, source: 'default', placeholders: [] }, ...shown];
}

export function asJson({ worstCaseTable: _table, ...report }: Report): { stdout: string } {
  return { stdout: JSON.stringify(report, (_key, value) => asData(value), 2) };
}

/** JSON has no Infinity, and null would read as unset. An error list from `forRoot` may hold classes. */
function asData(value: unknown): unknown {
  if (Array.isArray(value)) return value.map(asData);
  if (typeof value === 'function') return value.name;
  return value === Infinity ? 'Infinity' : value;
}

export function asText(report: Report): { stdout: string; stderr: string } {
  const { valid, files = [], problems, warnings, settings = [], worstCaseTable = [] } = report;
  const heading = `Valid: ${files.join(', ') || 'no file'}. Durations are in ms.`;
  const paragraphs = valid ? [heading, settings.map(asLine).join('\n')] : [];
  const complaints = warnings.map((warning) => printable(`Warning: ${warning}`));
  if (!valid) complaints.push(new ResilienceConfigError(problems).message);
  return { stdout: paragraphs.concat(worstCaseTable).join('\n\n'), stderr: complaints.join('\n') };
}

function asLine({ key, value, source, writtenAs, placeholders }: ShownSetting): string {
  const notes = [source];
  if (writtenAs) notes.push(`as ${writtenAs}`);
  notes.push(...placeholders.map((placeholder) => `from ${placeholder}`));
  const assignment = `${key} = ${String(asData(value))}`;
  return printable(`${assignment.padEnd(NOTES_COLUMN)}  # ${notes.join(', ')}`);
}
