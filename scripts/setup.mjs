// Installs and builds whatever is missing or out of date, so that each npm script works alone on a fresh clone.
import { execSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';

const PROJECTS = ['libs/resilience', 'apps/clinic', 'apps/sms-provider'];

function filesIn(folder) {
  if (!existsSync(folder)) return [];
  return readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((file) => `${folder}/${file}`);
}

/** Runs the command unless its inputs are as they were the last time, and all that it wrote is still there. */
function runIfChanged({ inputs, outputFolders = [], stamp, command, message }) {
  const hashOfInputs = createHash('sha256');
  for (const file of inputs) hashOfInputs.update(file).update(readFileSync(file));

  function fingerprint() {
    const outputs = outputFolders.flatMap(filesIn).filter((file) => file !== stamp);
    return hashOfInputs.copy().update(outputs.sort().join('\n')).digest('hex');
  }

  if (existsSync(stamp) && readFileSync(stamp, 'utf8') === fingerprint()) return;
  console.error(message);
  execSync(command, { stdio: 'inherit' });
  writeFileSync(stamp, fingerprint());
}

const isSource = (file) => /\.c?ts$/.test(file) && !/\.(spec|d)\.c?ts$/.test(file);
const isCompilerConfig = (file) => /tsconfig\.\w+\.json$/.test(file);
const sources = PROJECTS.flatMap(filesIn).filter((file) => isSource(file) || isCompilerConfig(file));

runIfChanged({
  inputs: ['package-lock.json'],
  stamp: 'node_modules/.installed',
  command: 'npm ci --include=dev --ignore-scripts --no-audit --no-fund --loglevel=error',
  message: 'Installing packages…',
});
runIfChanged({
  inputs: ['package-lock.json', 'tsconfig.json', 'nest-cli.json', 'scripts/build.mjs', ...sources],
  outputFolders: ['dist', 'apps/clinic/dist', 'apps/sms-provider/dist'],
  stamp: 'apps/clinic/dist/.built',
  command: 'node scripts/build.mjs',
  message: 'Building…',
});
