// Runs the specs that lean on Nest again on Nest 10 and 11, each installed in a folder of its own.
//
//   npm run test:older-nest -- --nest 10.0.0 -- test/routes
import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { parseArgs } from 'node:util';
import config from '../../jest.config.js';

const SPECS = ['transports', 'routes', 'lifecycle', 'management', 'propagation', 'nest/extend', 'idempotency/requests'];
const NEST_PACKAGES = [
  'common',
  'core',
  'microservices',
  'platform-express',
  'platform-fastify',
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
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, 'package.json'), '{ "private": true }');
  execFileSync('npm', ['install', ...flags, ...packages], { cwd: folder, stdio: 'inherit' });
}

function runSpecs(folder, jestArguments) {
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
  const jest = ['node_modules/jest/bin/jest.js', '--config', JSON.stringify(olderConfig), ...jestArguments];
  const { status } = spawnSync(process.execPath, [...node, ...jest], { stdio: 'inherit' });
  if (status !== 0) process.exitCode = 1;
}

const options = { nest: { type: 'string', multiple: true, default: Object.keys(GRAPHQL_PACKAGES) } };
const { values, positionals } = parseArgs({ options, allowPositionals: true });
for (const version of values.nest) {
  console.log(`Nest ${version}`);
  const folder = resolve(`node_modules/.cache/nest-${version}`);
  install(version, folder);
  runSpecs(folder, positionals.length > 0 ? positionals : SPECS.map((name) => `test/${name}`));
}
