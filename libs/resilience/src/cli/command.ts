import { parseArgs } from 'node:util';
import { refuse, ResilienceConfigError } from '../config/config.error.js';
import { loadConfig } from '../config/load-config.js';
import { printable } from '../config/secrets.js';
import type { Environment } from '../config/sources/entry.js';
import { type EffectiveSetting, effectiveSettings } from './effective-settings.js';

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

export interface Outcome {
  readonly exitCode: number;
  readonly stdout?: string;
  readonly stderr?: string;
}

export function runCommand(args: string[], env: Environment): Outcome {
  let parsed;
  try {
    parsed = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    return misuse((error as Error).message);
  }
  const { profile, json = false, help } = parsed.values;
  const [command, file, ...others] = parsed.positionals;
  if (help) return { exitCode: 0, stdout: HELP };
  if (command !== 'check') return misuse(command ? `${command} is not a command.` : 'Name a command.');
  if (others.length > 0) return misuse("Name one file. Its profiles' files are found beside it.");
  return check(file, profile ? { ...env, RESILIENCE_PROFILES: profile.join(',') } : env, json);
}

function misuse(reason: string): Outcome {
  return { exitCode: 2, stderr: `${reason}\n\n${HELP}` };
}

function check(file: string | undefined, env: Environment, json: boolean): Outcome {
  try {
    const config = loadConfig({ file, env });
    const { files, profiles, warnings } = config;
    // An app may do without a file, but a check that was run in the wrong folder must not pass.
    if (files.length === 0)
      refuse('application.yaml', `is not in ${process.cwd()} or its config/. Name the file.`);
    const settings = effectiveSettings(config);
    if (settings.every(({ source }) => source === 'default' || source === 'package.json')) {
      warnings.push('Nothing is set under resilience.');
    }
    if (json) return asJson(0, { valid: true, files, profiles, settings, warnings, problems: [] });
    const heading = `Valid: ${files.join(', ')} (profiles: ${profiles.join(', ')})`;
    return {
      exitCode: 0,
      stdout: [heading, '', ...table(settings)].map(printable).join('\n'),
      stderr: warnings.map((warning) => printable(`Warning: ${warning}`)).join('\n'),
    };
  } catch (error) {
    if (!(error instanceof ResilienceConfigError)) throw error;
    return json
      ? asJson(1, { valid: false, problems: error.problems })
      : { exitCode: 1, stderr: error.message };
  }
}

function asJson(exitCode: number, report: object): Outcome {
  // JSON has no Infinity, and null would read as unset.
  return {
    exitCode,
    stdout: JSON.stringify(report, (_, value) => (value === Infinity ? 'Infinity' : value), 2),
  };
}

function table(settings: EffectiveSetting[]): string[] {
  const lefts = settings.map(({ key, text }) => `${key} = ${text}`);
  const width = lefts.reduce((widest, { length }) => (length <= 80 ? Math.max(widest, length) : widest), 0);
  return settings.map(({ source, writtenAs, placeholders }, index) => {
    const notes = [writtenAs && `as ${writtenAs}`, placeholders && `from ${placeholders.join(', ')}`];
    return `${lefts[index]!.padEnd(width)}  # ${[source, ...notes].filter(Boolean).join(', ')}`;
  });
}
