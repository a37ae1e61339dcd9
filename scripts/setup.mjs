// Installs and builds whatever is missing or out of date, so that each npm script works alone on a fresh clone.
import { execSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';

function runIfChanged({ inputs, stamp, command, message }) {
  const hash = createHash('sha256');
  for (const file of inputs) hash.update(file).update(readFileSync(file));
  const digest = hash.digest('hex');
  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === digest) return;
  console.error(message);
  execSync(command, { stdio: 'inherit' });
  writeFileSync(stamp, digest);
}

const sources = ['libs/resilience/src', 'apps/clinic/src', 'apps/sms-provider/src']
  .flatMap((folder) => readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((file) => `${folder}/${file}`))
  .filter((file) => /\.c?ts$/.test(file) && !file.endsWith('.spec.ts'));

runIfChanged({
  inputs: ['package-lock.json'],
  stamp: 'node_modules/.installed',
  command: 'npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error',
  message: 'Installing packages…',
});
runIfChanged({
  inputs: ['package-lock.json', 'tsconfig.json', ...sources],
  stamp: 'apps/clinic/dist/.built',
  command: 'node scripts/build.mjs',
  message: 'Building…',
});
