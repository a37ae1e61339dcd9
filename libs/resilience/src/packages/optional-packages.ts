// The packages that only one feature needs. npm would hold every app to a range in package.json, also an app that never
// uses the feature. So their versions are checked here, when it is turned on.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { LOADERS, ownRequire, satisfies } from './own-require.cjs';

export type PackageName = keyof typeof LOADERS;
type Package<Name extends PackageName> = ReturnType<(typeof LOADERS)[Name]>;

interface Requirement {
  readonly lowest: string;
  /** The first version that is too new. */
  readonly below: string;
  /** What to ask npm for. It saves this as the range, so `npm update` stays within it. */
  readonly install: string;
  /** A second name to install it under, for an app that keeps another version for itself. */
  readonly alias?: string;
}

export const REQUIREMENTS: Record<PackageName, Requirement> = {
  // Its PostgreSQL backend is young, and we reach into its internals: each minor release is tested before it is allowed.
  bullmq: { lowest: '6.9.0', below: '6.10.0', install: '6.9', alias: 'resilience-bullmq' },
  // A minor release may bring another major version of PostgreSQL, which cannot open the stored folder.
  '@electric-sql/pglite': { lowest: '0.6.0', below: '0.7.0', install: '0.6', alias: 'resilience-pglite' },
  pg: { lowest: '8.3.0', below: '9.0.0', install: '8' },
  ioredis: { lowest: '5.2.5', below: '7.0.0', install: '5' },
  '@opentelemetry/api': { lowest: '1.0.2', below: '2.0.0', install: '1' },
  'prom-client': { lowest: '14.2.0', below: '16.0.0', install: '15' },
};

interface Fault {
  readonly problem: string;
  /** The argument of `npm install` that mends it. */
  readonly install: string;
  readonly aliasAdvice?: string | undefined;
}

/** Throws one error for all of the packages that are missing or of a wrong version, with the command that mends it. */
export function checkPackages(feature: string, names: readonly PackageName[]): void {
  const faults = names.flatMap((name) => findFault(name) ?? []);
  if (faults.length === 0) return;

  const problems = faults.map(({ problem }) => problem).join('; ');
  const command = `npm install ${faults.map(({ install }) => install).join(' ')}`;
  const advice = faults.flatMap(({ aliasAdvice }) => aliasAdvice ?? []);
  throw new Error([`${feature} cannot start: ${problems}. Run: ${command}`, ...advice].join('\n'));
}

/** For `check`: a line for each of these packages that is of a version that we have not tested, or is missing. */
export function packageWarnings(names: readonly PackageName[], { mayBeMissing = false }): string[] {
  const checked = [...new Set(names)].filter((name) => !mayBeMissing || mainFileOf(installedName(name)));
  const faults = checked.flatMap((name) => findFault(name) ?? []);
  return faults.map(({ problem, install }) => `${problem}. The app will not start. Run: npm install ${install}`);
}

/** The package under its alias, if the app has installed that, or else under its own name. */
export function requirePackage<Name extends PackageName>(name: Name): Package<Name> {
  const installedAs = installedName(name);
  return (installedAs === name ? LOADERS[name]() : ownRequire(installedAs)) as Package<Name>;
}

function findFault(name: PackageName): Fault | undefined {
  const { lowest, below, install, alias } = REQUIREMENTS[name];
  const byName = `${name}@${install}`;
  const byAlias = `${alias}@npm:${byName}`;
  const installedAs = installedName(name);
  const version = installedVersion(installedAs, name);

  if (version === undefined) {
    // A bundle holds the package's code, but not its package.json.
    const isBundled = unlessMissing(() => requirePackage(name));
    return isBundled ? undefined : { problem: `${name} is not installed`, install: byName };
  }
  if (satisfies(version, `>=${lowest} <${below}`)) return undefined;

  const problem = `${installedAs} is ${version}, and must be at least ${lowest} and below ${below}`;
  if (installedAs === alias) return { problem, install: byAlias };
  const aliasAdvice =
    alias && `To keep ${name} ${version} for the app's own use, install ${byAlias} instead of ${byName}.`;
  return { problem, install: byName, aliasAdvice };
}

function installedName(name: PackageName): string {
  const { alias } = REQUIREMENTS[name];
  return alias && mainFileOf(alias) ? alias : name;
}

/** Looks upwards from the package's main file, since not every package exports its package.json. */
function installedVersion(installedAs: string, name: PackageName): string | undefined {
  const mainFile = mainFileOf(installedAs);
  if (!mainFile) return undefined;

  for (let folder = dirname(mainFile); folder !== dirname(folder); folder = dirname(folder)) {
    const file = join(folder, 'package.json');
    if (!existsSync(file)) continue;
    const manifest = JSON.parse(readFileSync(file, 'utf8')) as { name?: string; version?: string };
    if (manifest.name === name) return manifest.version;
  }
  return undefined;
}

function mainFileOf(installedAs: string): string | undefined {
  return unlessMissing(() => ownRequire.resolve(installedAs));
}

function unlessMissing<T>(find: () => T): T | undefined {
  try {
    return find();
  } catch (error) {
    if ((error as { code?: unknown }).code === 'MODULE_NOT_FOUND') return undefined;
    throw error;
  }
}
