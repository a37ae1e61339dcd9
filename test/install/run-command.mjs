import { execFile } from 'node:child_process';
import { promisify } from 'node:util';

// Under `npm run`, these would lend the checkout's settings to the apps.
const FROM_NPM_RUN = /^npm_(package|lifecycle|config_(local_prefix|loglevel))/;

export async function run(cwd, command, ...args) {
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !FROM_NPM_RUN.test(name)));
  try {
    return await promisify(execFile)(command, args, { cwd, env, timeout: 900_000, maxBuffer: 2 ** 26 });
  } catch (error) {
    throw new Error(`${command} ${args.join(' ')} failed in ${cwd}:\n${error.stdout}${error.stderr || error.message}`);
  }
}
