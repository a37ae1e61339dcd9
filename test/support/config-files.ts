import { afterEach, beforeEach } from '@jest/globals';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { ResilienceConfigError } from '../../libs/resilience/src/config/config.error.js';
import { loadConfig } from '../../libs/resilience/src/config/load-config.js';

/** Runs each test in an empty working directory of its own. */
export function inEmptyFolder() {
  const home = process.cwd();
  let folder: string;
  beforeEach(() => {
    folder = mkdtempSync(join(tmpdir(), 'config-'));
    process.chdir(folder);
  });
  afterEach(() => {
    process.chdir(home);
    rmSync(folder, { recursive: true });
  });
}

export function writeFiles(files: Record<string, string | Buffer>) {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
  }
}

export function sample(name: string) {
  return readFileSync(new URL(`../fixtures/config/${name}.yaml`, import.meta.url), 'utf8');
}

/** Loads a text as application.yaml, with only these variables set. */
export function load(yaml: string | Buffer, env: Record<string, string> = {}) {
  writeFiles({ 'application.yaml': yaml });
  return loadConfig({ env });
}

/** Each mistake as "source message". Fails unless our own error is thrown. */
export function mistakesOf(work: () => unknown) {
  try {
    work();
  } catch (error) {
    if (!(error instanceof ResilienceConfigError)) throw error;
    return error.problems.map(({ source, message }) => `${source} ${message}`);
  }
  throw new Error('The configuration was accepted.');
}

export function mistakesIn(yaml: string | Buffer, env?: Record<string, string>) {
  return mistakesOf(() => load(yaml, env));
}
