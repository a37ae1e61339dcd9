// Runs the specs of this folder again on Nest 10 and 11, each installed in a throwaway folder.
// Arguments name other versions: `node test/transports/older-nest.mjs 10.0.0`.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';
import config from '../../jest.config.js';

const NEST_PACKAGES = [
  'common',
  'core',
  'microservices',
  'platform-express',
  'platform-socket.io',
  'platform-ws',
  'terminus',
  'websockets',
];
const GRAPHQL_PACKAGES = {
  10: ['@nestjs/graphql@12', '@nestjs/apollo@12', '@apollo/server@4', 'graphql@16'],
  11: ['@nestjs/graphql@13', '@nestjs/apollo@13', '@apollo/server@5', '@as-integrations/express5', 'graphql@16'],
};

function install(version, folder) {
  const [major] = version.split('.');
  const packages = [...NEST_PACKAGES.map((name) => `@nestjs/${name}@${version}`), ...GRAPHQL_PACKAGES[major]];
  // Peers such as RxJS and the transports' clients are left out, and come from the project.
  const flags = ['--legacy-peer-deps', '--ignore-scripts', '--no-audit', '--no-fund'];
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  execFileSync('npm', ['install', ...flags, ...packages], { cwd: folder, stdio: 'inherit' });
}

function runSpecs(folder) {
  const olderConfig = {
    ...config,
    rootDir: resolve('.'),
    modulePaths: [resolve('node_modules')],
    moduleNameMapper: {
      '^@nestjs/(.*)$': join(folder, 'node_modules/@nestjs/$1'),
      // The project's mapping of path-to-regexp would break Express 4.
      ...Object.fromEntries(Object.entries(config.moduleNameMapper).filter(([name]) => name !== '^path-to-regexp$')),
    },
  };
  const node = ['--experimental-vm-modules', '--disable-warning=ExperimentalWarning'];
  const jest = ['node_modules/jest/bin/jest.js', '--config', JSON.stringify(olderConfig), 'test/transports'];
  execFileSync(process.execPath, [...node, ...jest], { stdio: 'inherit' });
}

const asked = process.argv.slice(2);
for (const version of asked.length > 0 ? asked : Object.keys(GRAPHQL_PACKAGES)) {
  console.log(`Nest ${version}`);
  const folder = mkdtempSync(join(tmpdir(), `resilience-nest${version}-`));
  try {
    install(version, folder);
    runSpecs(folder);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}
