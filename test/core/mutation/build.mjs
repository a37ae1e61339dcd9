// Runs in Stryker's sandbox. Jest takes over a second to start for each mutant, which makes hours of the run;
// so the core's specs are compiled once, and mocha runs them in a process that stays up.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename } from 'node:path';
import ts from 'typescript';

if (!basename(process.cwd()).startsWith('sandbox')) throw new Error('Run this through `npm run test:mutation`.');

const CORE = 'libs/resilience/src/core';
const core = readdirSync(CORE, { recursive: true, encoding: 'utf8' }).map((file) => `${CORE}/${file}`);
const files = [
  ...core,
  'libs/resilience/src/testing/manual-clock.ts',
  'test/support/harness.ts',
  'test/support/simulated-dependency.ts',
];
const { options } = ts.convertCompilerOptionsFromJson(
  JSON.parse(readFileSync('tsconfig.json', 'utf8')).compilerOptions,
  '.',
);
const compilerOptions = { ...options, module: ts.ModuleKind.ESNext };
const globals = new URL('jest-globals.mjs', import.meta.url).href;

for (const file of files.filter((file) => file.endsWith('.ts'))) {
  const { outputText } = ts.transpileModule(readFileSync(file, 'utf8'), { compilerOptions });
  writeFileSync(file.replace(/ts$/, 'js'), outputText.replace('@jest/globals', globals));
}
