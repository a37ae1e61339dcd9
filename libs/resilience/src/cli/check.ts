import { refuse, ResilienceConfigError } from '../config/config.error.js';
import { PROPERTIES_NOT_READ } from '../config/hints/syntax.js';
import { loadConfig, type LoadedConfig } from '../config/load-config.js';
import { MASK, maskCredentials, printable } from '../config/secrets.js';
import type { Origin } from '../config/settings-reader.js';
import type { Environment } from '../config/sources/entry.js';
import type { Outcome } from './outcome.js';

const SERVICE_NAME = 'resilience.service-name';
const NOTES_COLUMN = 70;

interface ShownSetting {
  key: string;
  value: unknown;
  source: string;
  writtenAs?: string;
  placeholders: string[];
}

interface Report {
  files: string[];
  settings: ShownSetting[];
  warnings: string[];
}

/** Validates the configuration, and shows each setting in effect with where it came from. */
export function check(file: string | undefined, env: Environment, { json }: { json?: boolean }): Outcome {
  try {
    const report = reportOn(loadConfig({ file, env }));
    return json ? { exitCode: 0, stdout: asJson({ valid: true, ...report }) } : asText(report);
  } catch (error) {
    if (!json || !(error instanceof ResilienceConfigError)) throw error;
    return { exitCode: 1, stdout: asJson({ valid: false, problems: error.problems }) };
  }
}

function reportOn(config: LoadedConfig): Report {
  const { files, origins, warnings } = config;
  const [unread] = config.unreadFiles;
  if (files.length === 0 && unread) refuse(unread, PROPERTIES_NOT_READ);
  // An app may do without a file, but a check that was run in the wrong folder must not pass.
  if (files.length === 0) refuse('application.yaml', `is not in ${process.cwd()} or its config/. Name the file.`);

  const settings = [...origins].map(([key, origin]) => show(key, origin));
  if (settings.every(({ source }) => source === 'default')) warnings.push('Nothing is set under resilience.');
  if (!origins.has(SERVICE_NAME)) {
    settings.unshift({ key: SERVICE_NAME, value: config.settings.serviceName, source: 'default', placeholders: [] });
  }
  return { files, settings, warnings };
}

function show(key: string, origin: Origin): ShownSetting {
  const isSecret = origin.node.secret || origin.placeholders?.holdsSecret;
  return {
    key,
    value: isSecret ? MASK : withoutCredentials(origin.value),
    source: origin.source,
    writtenAs: origin.writtenAs?.split('.').at(-1),
    placeholders: [...(origin.placeholders?.sources ?? [])],
  };
}

function withoutCredentials(value: unknown): unknown {
  // JSON has no Infinity, and null would read as unset.
  if (value === Infinity) return 'Infinity';
  return typeof value === 'string' ? maskCredentials(value) : value;
}

function asJson(value: object): string {
  return JSON.stringify(value, null, 2);
}

function asText({ files, settings, warnings }: Report): Outcome {
  const heading = `Valid: ${files.join(', ')}. Durations are in ms.`;
  return {
    exitCode: 0,
    stdout: [heading, '', ...settings.map(asLine)].join('\n'),
    stderr: warnings.map((warning) => printable(`Warning: ${warning}`)).join('\n'),
  };
}

function asLine({ key, value, source, writtenAs, placeholders }: ShownSetting): string {
  const notes = [source];
  if (writtenAs) notes.push(`as ${writtenAs}`);
  notes.push(...placeholders.map((placeholder) => `from ${placeholder}`));
  const assignment = `${key} = ${String(value)}`;
  return printable(`${assignment.padEnd(NOTES_COLUMN)}  # ${notes.join(', ')}`);
}
