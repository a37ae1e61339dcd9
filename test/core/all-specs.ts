// The mutation run's only suite. As one file, the core's specs load it once for each mutant and stop at the first failure.
import { readdirSync } from 'node:fs';

const core = '../../libs/resilience/src/core/';
const files = readdirSync(new URL(core, import.meta.url), { recursive: true, encoding: 'utf8' });
for (const file of files.filter((file) => file.endsWith('.spec.ts')).sort()) await import(core + file);
