// Holds the library under its size limit: lines of libs/ without tests, comments and blank lines.
import { readdirSync, readFileSync } from 'node:fs';

const LIMIT = 6000;
const SOURCE = 'libs/resilience/src';

const byFolder = {};
for (const file of readdirSync(SOURCE, { recursive: true, encoding: 'utf8' })) {
  if (!file.endsWith('.ts') || file.endsWith('.spec.ts')) continue;
  const lines = readFileSync(`${SOURCE}/${file}`, 'utf8').split('\n');
  const [folder] = file.split(/[\\/]/);
  byFolder[folder] =
    (byFolder[folder] ?? 0) + lines.filter((line) => !/^\s*($|\/\/|\/\*|\*( |\/|$))/.test(line)).length;
}
const total = Object.values(byFolder).reduce((sum, lines) => sum + lines);
const parts = Object.entries(byFolder).map(([folder, lines]) => `${folder} ${lines}`);
console.log(`The library has ${total} lines of code; it must stay under ${LIMIT} (${parts.join(', ')}).`);
process.exitCode = total < LIMIT ? 0 : 1;
