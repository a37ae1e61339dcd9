import { parseArgs } from 'node:util';
import type { Environment } from '../config/sources/entry.js';
import { ownRequire } from '../packages/own-require.cjs';
import { check } from './check.js';
import { migrate, printMigration } from './migrate.js';
import type { Outcome } from './outcome.js';

const HELP = `Usage: nestjs-resilience-starter check [file] [--profile name] [--json]
       nestjs-resilience-starter migrate [file] [--profile name] [--sql]

check    Validates the configuration without booting the app, and prints each effective
         setting with the file, line or variable that it came from. Secrets are masked.
migrate  Creates or upgrades the schema of the job store at resilience.jobs.url.

  file            Default: application.yaml or .yml, here and in config/
  --profile name  Repeat it for several. Default: RESILIENCE_PROFILES, else NODE_ENV
  --json          Print one JSON object, also when there are mistakes
  --sql           Print the statements, and connect to nothing
  -v, --version   Print the library's version
  -h, --help      Print this help

Exit code: 0 on success, 1 on a mistake in the configuration or a failed migration, 2 on a mistake in the command.`;

const OPTIONS = {
  profile: { type: 'string', multiple: true },
  json: { type: 'boolean' },
  sql: { type: 'boolean' },
  version: { type: 'boolean', short: 'v' },
  help: { type: 'boolean', short: 'h' },
} as const;

export async function runCommand(args: string[], givenEnv: Environment): Promise<Outcome> {
  let parsed;
  try {
    parsed = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    return { exitCode: 2, stderr: `${(error as Error).message}\n\n${HELP}` };
  }
  const { profile, json, sql, version, help } = parsed.values;
  const [command, file, ...others] = parsed.positionals;
  const misused = { exitCode: 2, stderr: HELP };
  if (help) return { exitCode: 0, stdout: HELP };
  if (version) return { exitCode: 0, stdout: ownVersion() };
  if (others.length > 0) return misused;

  const env = profile ? { ...givenEnv, RESILIENCE_PROFILES: profile.join(',') } : givenEnv;
  try {
    if (command === 'check' && !sql) return check(file, env, { json });
    if (command === 'migrate' && !json) return await (sql ? printMigration(file, env) : migrate(file, env));
    return misused;
  } catch (error) {
    return { exitCode: 1, stderr: (error as Error).message };
  }
}

function ownVersion(): string {
  return (ownRequire('nestjs-resilience-starter/package.json') as { version: string }).version;
}
