import { parseArgs } from 'node:util';
import type { Environment } from '../config/entry.js';
import { splitNames } from '../config/profiles.js';
import { ownRequire } from '../packages/own-require.cjs';
import { asJson, asText, check } from './check.js';
import { migrate, printMigration } from './migrate.js';

/** What a command prints, and how it exits. */
interface Outcome {
  readonly exitCode: number;
  readonly stdout?: string;
  readonly stderr?: string;
}

const HELP = `Usage: nestjs-resilience-starter check [file] [--app module.js] [--profile name] [--strict] [--json]
       nestjs-resilience-starter migrate [file] [--profile name] [--sql]

check    Validates the configuration without booting the app, and prints each effective
         setting with the file, line or variable that it came from. Secrets are masked.
migrate  Creates or upgrades the schema of the job store at resilience.jobs.url.

  file             Default: application.yaml or .yml, here and in config/
  --app module.js  The built file of the root module. Checks its decorators and routes
                   too, and prints each guarded method's worst case. No provider is made
  --profile name   Repeat it for several. Default: those that the app would choose
  --strict         Makes each warning a mistake
  --json           Print one JSON object, also when there are mistakes
  --sql            Print the statements, and connect to nothing
  -v, --version    Print the library's version
  -h, --help       Print this help

Exit code: 0 on success, 1 on a mistake in the configuration or a failed migration, 2 on a mistake in the command.`;

const OPTIONS = {
  profile: { type: 'string', multiple: true },
  app: { type: 'string' },
  strict: { type: 'boolean' },
  json: { type: 'boolean' },
  sql: { type: 'boolean' },
  version: { type: 'boolean', short: 'v' },
  help: { type: 'boolean', short: 'h' },
} as const;

export async function runCommand(args: string[], env: Environment): Promise<Outcome> {
  let parsed;
  try {
    parsed = parseArgs({ args, options: OPTIONS, allowPositionals: true });
  } catch (error) {
    return { exitCode: 2, stderr: `${(error as Error).message}\n\n${HELP}` };
  }
  const { profile = [], app, strict, json, sql, version, help } = parsed.values;
  const [command, file, ...others] = parsed.positionals;
  const misused = { exitCode: 2, stderr: HELP };
  if (help) return { exitCode: 0, stdout: HELP };
  if (version) return { exitCode: 0, stdout: ownRequire('nestjs-resilience-starter/package.json').version };
  if (others.length > 0) return misused;

  const profiles = splitNames(profile.join());
  const environment = (): Environment => (profiles.length > 0 ? { ...env, RESILIENCE_PROFILES: profiles.join() } : env);
  try {
    if (command === 'check' && !sql) {
      const report = await check({ file, app, profiles, strict, environment });
      return { exitCode: report.valid ? 0 : 1, ...(json ? asJson(report) : asText(report)) };
    }
    if (command === 'migrate' && !json && !strict && app === undefined) {
      return { exitCode: 0, stdout: await (sql ? printMigration : migrate)(file, environment()) };
    }
    return misused;
  } catch (error) {
    return { exitCode: 1, stderr: (error as Error).message };
  }
}
