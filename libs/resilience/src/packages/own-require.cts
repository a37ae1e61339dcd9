// CommonJS in both builds, because only `require` can tell where this library finds a package:
// the CommonJS build has no `import.meta`, and the ESM build has no `require`.

/** By their literal names, so that a bundler can follow them. */
export const LOADERS = {
  bullmq: (): typeof import('bullmq') => require('bullmq'),
  ioredis: (): typeof import('ioredis') => require('ioredis'),
  pg: (): typeof import('pg') => require('pg'),
  '@electric-sql/pglite': (): typeof import('@electric-sql/pglite') => require('@electric-sql/pglite'),
  '@opentelemetry/api': (): typeof import('@opentelemetry/api') => require('@opentelemetry/api'),
  'prom-client': (): typeof import('prom-client') => require('prom-client'),
};

/** One of our own dependencies, which only a cron expression needs. */
export const loadCroner = (): typeof import('croner') => require('croner');

/** Another, which only an app with a config file needs. */
export const loadYaml = (): typeof import('yaml') => require('yaml');

export function satisfies(version: string, range: string): boolean {
  return require('semver/functions/satisfies')(version, range);
}

export const ownRequire = require;
