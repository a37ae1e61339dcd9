// How long the configuration takes to load: with no file, and as a file grows tenfold.
// The YAML parser alone is measured beside it, since that is the floor.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseAllDocuments } from 'yaml';
import { median } from './median.mjs';

const LOADER = new URL('../dist/esm/config/index.js', import.meta.url);
const { loadResilienceConfig } = await import(LOADER);

function cpuMs(work, rounds) {
  const start = process.cpuUsage();
  for (let round = 0; round < rounds; round++) work();
  const { user, system } = process.cpuUsage(start);
  return (user + system) / 1000 / rounds;
}

function warmMs(work, rounds) {
  cpuMs(work, rounds * 2);
  return median(Array.from({ length: 5 }, () => cpuMs(work, rounds)));
}

function firstLoadMs() {
  const script = `const { loadResilienceConfig } = await import('${LOADER.href}');
    const start = performance.now();
    loadResilienceConfig();
    console.log(performance.now() - start);`;
  const run = () => Number(execFileSync(process.execPath, ['--input-type=module', '-e', script]));
  return median(Array.from({ length: 9 }, run));
}

function fileWith(count) {
  const instance = (n) => `      Client${n}.send:
        <<: *shared
        failure-rate-threshold: \${app.threshold:${1 + (n % 100)}}
        wait-duration-in-open-state: ${n}s
`;
  const head =
    'x-shared: &shared { sliding-window-type: COUNT_BASED, sliding-window-size: 30 }\nresilience:\n  circuit-breaker:\n    instances:\n';
  writeFileSync(`${count}.yaml`, head + Array.from({ length: count }, (_, n) => instance(n)).join(''));
  return `${count}.yaml`;
}

const folder = mkdtempSync(join(tmpdir(), 'config-bench-'));
process.chdir(folder);
try {
  console.log(`Node ${process.version}`);
  console.log(`No file, a process's first load: ${firstLoadMs().toFixed(2)} ms (wall clock, median of 9)`);
  console.log(`No file, warm: ${warmMs(() => loadResilienceConfig(), 200).toFixed(2)} ms (CPU, median of 5)`);
  const [small, large] = [500, 5000].map((count) => {
    const file = fileWith(count);
    const loaded = Object.keys(loadResilienceConfig({ file }).circuitBreaker.instances).length;
    if (loaded !== count) throw new Error(`Loaded ${loaded} of ${count} instances.`);
    const ours = warmMs(() => loadResilienceConfig({ file }), 10_000 / count);
    const parser = warmMs(() => parseAllDocuments(readFileSync(file, 'utf8'), { uniqueKeys: false }), 10_000 / count);
    console.log(`${count} instances: ${ours.toFixed(0)} ms (CPU), ${(ours / parser).toFixed(1)}x the parser alone`);
    return ours;
  });
  console.log(`Ten times the instances take ${(large / small).toFixed(1)}x the time.`);
} finally {
  process.chdir(tmpdir());
  rmSync(folder, { recursive: true });
}
