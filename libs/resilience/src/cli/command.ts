import { parseArgs } from 'node:util';
import { refuse, ResilienceConfigError } from '../config/config.error.js';
import { loadConfig } from '../config/load-config.js';
import { MASK, maskCredentials, printable } from '../config/secrets.js';
import type { Origin } from '../config/settings-reader.js';
import type { Environment } from '../config/sources/entry.js';

const HELP = `Usage: nestjs-resilience-starter check [file] [--profile name] [--json]

Validates the configuration without booting the app, and prints each effective
setting with the file, line or variable that it came from. Secrets are masked.

  file            Default: application.yaml or .yml, here and in config/
  --profile name  Repeat it for several. Default: RESILIENCE_PROFILES, else NODE_ENV
  --json          Print one JSON object, also when there are mistakes
  -h, --help      Print this help

Exit code: 0 when valid, 1 on a mistake in the configuration, 2 on one in the command.`;

const OPTIONS = {
  profile: { type: 'string', multiple: true },
  json: { type: 'boolean' },
  help: { type: 'boolean', short: 'h' },
} as const;

type Outcome = { exitCode: number; stdout?: string; stderr?: string };
type Shown = { key: string; value: unknown; source: string; writtenAs?: string; placeholders: string[] };

export function runCommand(args: string[], env: Environment): Outcome {
  let parsed;
  try {
    parsed = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    return { exitCode: 2, stderr: `${(error as Error).message}\n\n${HELP}` };
  }
  const { profile, json, help } = parsed.values;
  const [command, file, ...others] = parsed.positionals;
  if (help) return { exitCode: 0, stdout: HELP };
  if (command !== 'check' || others.length > 0) return { exitCode: 2, stderr: HELP };
  try {
    return check(file, profile ? { ...env, RESILIENCE_PROFILES: profile.join(',') } : env, json);
  } catch (error) {
    if (json && error instanceof ResilienceConfigError) {
      return { exitCode: 1, stdout: JSON.stringify({ valid: false, problems: error.problems }, null, 2) };
    }
    return { exitCode: 1, stderr: (error as Error).message };
  }
}

function check(file: string | undefined, env: Environment, json?: boolean): Outcome {
  const {
    files,
    origins,
    warnings,
    settings: { serviceName },
  } = loadConfig({ file, env });
  // An app may do without a file, but a check that was run in the wrong folder must not pass.
  if (files.length === 0) refuse('application.yaml', `is not in ${process.cwd()} or its config/. Name the file.`);
  const settings = [...origins].map(([key, origin]) => shown(key, origin));
  if (settings.every(({ source }) => source === 'default')) warnings.push('Nothing is set under resilience.');
  const key = 'resilience.service-name';
  if (!origins.has(key)) settings.unshift({ key, value: serviceName, source: 'default', placeholders: [] });
  if (json) return { exitCode: 0, stdout: JSON.stringify({ valid: true, files, settings, warnings }, null, 2) };

  const lines = settings.map(({ key, value, source, writtenAs, placeholders }) => {
    const notes = [source, writtenAs && `as ${writtenAs}`, ...placeholders.map((place) => `from ${place}`)];
    return printable(`${`${key} = ${String(value)}`.padEnd(70)}  # ${notes.filter(Boolean).join(', ')}`);
  });
  const stderr = warnings.map((warning) => printable(`Warning: ${warning}`)).join('\n');
  return { exitCode: 0, stdout: [`Valid: ${files.join(', ')}. Durations are in ms.`, '', ...lines].join('\n'), stderr };
}

function shown(key: string, { node, value, source, writtenAs, sources = new Set(), holdsSecret }: Origin): Shown {
  // JSON has no Infinity, and null would read as unset.
  const masked = typeof value === 'string' || value === Infinity ? maskCredentials(String(value)) : value;
  const rest = { source, writtenAs: writtenAs?.split('.').at(-1), placeholders: [...sources] };
  return { key, value: node.secret || holdsSecret ? MASK : masked, ...rest };
}
