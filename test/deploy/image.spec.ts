import { execFileSync } from 'node:child_process';
import { cpSync, readdirSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { expect, it } from '@jest/globals';
import { tempFolder } from '../jobs/harness.js';

const PACKAGE_IMPORT = /from '((?:@[\w-]+\/)?\w[\w.-]*)[/']/g;

function packagesImportedIn(folder: string): string[] {
  const files = readdirSync(folder, { recursive: true, encoding: 'utf8' }).filter((file) => file.endsWith('.js'));
  const code = files.map((file) => readFileSync(join(folder, file), 'utf8')).join('\n');
  return [...new Set([...code.matchAll(PACKAGE_IMPORT)].map(([, name]) => name!))];
}

it("the clinic's image keeps each package that the clinic imports, and those of its jobs", () => {
  const folder = tempFolder();
  cpSync('package.json', join(folder, 'package.json'));
  execFileSync(process.execPath, [resolve('deploy/runtime-packages.mjs')], { cwd: folder });
  const { name, dependencies } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

  const imported = packagesImportedIn('apps/clinic/dist');
  expect(imported).toContain('@nestjs/core');
  const needed = [...imported, '@nestjs/platform-express', 'bullmq', 'pg'];
  expect(needed.filter((each) => each !== name && !dependencies[each])).toEqual([]);
});
