// Fails when an export, a config key or a metric of a pinned release has been removed or narrowed.
// It reads the build and api-report.txt, so `npm run generate` comes first.
import { copyFileSync, rmSync } from 'node:fs';
import { unpack } from '../test/release/archives.mjs';
import { RELEASES } from '../test/release/releases.mjs';
import { brokenPromises } from './release/broken-promises.mjs';

// Made on purpose, each with its upgrade step in CHANGELOG.md.
const ANNOUNCED = new Set([
  'In "./jobs", JobScheduler.list is new, and required.',
  'In "./jobs", JobScheduler.resolve is new, and required.',
  'In "./jobs", JobScheduler.abort is new, and required.',
]);

for (const version of RELEASES) {
  // Inside the checkout, where the declarations find Nest's and RxJS's types.
  const released = `reports/releases/${version}`;
  rmSync(released, { recursive: true, force: true });
  unpack(`test/release/${version}/declarations.tar.xz`, released);
  copyFileSync(`test/release/${version}/api-report.txt`, `${released}/api-report.txt`);

  const broken = new Set([...brokenPromises(released, '.')].filter((line) => !ANNOUNCED.has(line)));
  if (broken.size === 0) {
    console.log(`The API of ${version} is all there.`);
  } else {
    console.error([`Programs written against ${version} would break:`, ...broken].join('\n  '));
    process.exitCode = 1;
  }
}
