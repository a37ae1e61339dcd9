import { execFileSync } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { resolve } from 'node:path';
import { expect, it } from '@jest/globals';
import { RELEASES } from './releases.mjs';

const { version, bin } = JSON.parse(readFileSync('package.json', 'utf8'));

it('prints its version, from any folder', () => {
  const command = [resolve(bin['nestjs-resilience-starter']), '--version'];

  expect(execFileSync(process.execPath, command, { cwd: tmpdir(), encoding: 'utf8' })).toBe(`${version}\n`);
});

it('has a section of the changelog for this version and for each release', () => {
  const sections = readFileSync('CHANGELOG.md', 'utf8').match(/(?<=^## ).*/gm);

  expect(new Set(sections)).toEqual(new Set([version, ...RELEASES]));
});
