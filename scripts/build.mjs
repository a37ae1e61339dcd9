// Builds the library (ESM and CJS) and then, unless given `library`, the two apps.
// `npm run typecheck` checks the types, so the build only emits.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';

async function run(script, ...args) {
  // Standard output stays empty, since `npm pack --json` runs this script too.
  const child = spawn(process.execPath, [`node_modules/${script}`, ...args], { stdio: ['ignore', 2, 2] });
  const [code] = await once(child, 'exit');
  if (code !== 0) process.exit(code ?? 1);
}

rmSync('dist', { recursive: true, force: true });
await Promise.all(
  ['lib', 'cjs'].map((format) => run('typescript/bin/tsc', '-p', `libs/resilience/tsconfig.${format}.json`)),
);
writeFileSync('dist/cjs/package.json', '{ "type": "commonjs" }\n');
const PAGE = 'jobs/dashboard/page';
for (const format of ['esm', 'cjs'])
  cpSync(`libs/resilience/src/${PAGE}`, `dist/${format}/${PAGE}`, { recursive: true });
for (const command of Object.values(JSON.parse(readFileSync('package.json', 'utf8')).bin)) {
  if (existsSync(command)) chmodSync(command, 0o755);
}

if (process.argv[2] !== 'library') {
  await Promise.all(['clinic', 'sms-provider'].map((app) => run('@nestjs/cli/bin/nest.js', 'build', app)));
}
