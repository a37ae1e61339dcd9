// What the library adds to an app's start, in CPU time. Nest and the peers are loaded with it and without it.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';
import { median } from './median.mjs';

const RUNS = 9;
const PROVIDERS_IN_A_MODULE = 10;
const PHASES = ['from the start of the process', 'from NestFactory.create'];

const milliseconds = ({ user, system }) => (user + system) / 1000;

/** The time of each phase, until the app listens. With the library, one provider in ten has a fully guarded method. */
async function boot(size, withLibrary) {
  const { appModule } = await import('./calls/by-hand.mjs');
  const { NestFactory } = await import('@nestjs/core');
  await Promise.all(['@nestjs/platform-express', '@nestjs/terminus', 'prom-client'].map((peer) => import(peer)));
  const library = withLibrary && (await import('nestjs-resilience-starter'));
  const guarded = withLibrary && (await import('./calls/guarded-app.mjs'));
  const imports = Array.from({ length: size / PROVIDERS_IN_A_MODULE }, (_, n) => {
    const providers = Array.from({ length: PROVIDERS_IN_A_MODULE }, (_, at) => ({
      provide: `Provider${n}.${at}`,
      useClass: guarded && at === 0 ? guarded.guardedProvider(`Guarded${n}`, async () => {}) : class Plain {},
    }));
    return appModule({ providers });
  });
  const loaded = process.cpuUsage();
  if (library) imports.push(library.ResilienceModule.forRoot());
  const app = await NestFactory.create(appModule({ imports }), { logger: false });
  await app.listen(0, '127.0.0.1');
  const times = [process.cpuUsage(), process.cpuUsage(loaded)].map(milliseconds);
  await app.close();
  return times;
}

/** Prints both phases, and returns our share of the second. */
function compare(size, atMost) {
  const run = (mode) => JSON.parse(execFileSync(process.execPath, [fileURLToPath(import.meta.url), size, mode]));
  const rounds = Array.from({ length: RUNS }, () => ({ bare: run('without'), ours: run('with') }));
  const shares = PHASES.map((phase, at) => {
    const over = (figure) => median(rounds.map(({ bare, ours }) => figure(bare[at], ours[at])));
    const [ratio, share] = [over((bare, ours) => ours / bare), over((bare, ours) => ours - bare)];
    const verdict = atMost ? `  ${ratio <= atMost ? 'met' : 'MISSED'}: at most ${atMost}` : '';
    const times = `${over((bare) => bare).toFixed(0)} ms without, ${share.toFixed(0)} ms more with`;
    console.log(`${size} providers, ${phase}: ${times}, ${ratio.toFixed(2)}x${verdict}`);
    return share;
  });
  return shares[1];
}

if (process.argv[2]) {
  console.log(JSON.stringify(await boot(Number(process.argv[2]), process.argv[3] === 'with')));
} else {
  const [small, large] = [compare(500, 1.25), compare(5000)];
  const growth = large / small;
  console.log(`${growth <= 10 ? 'met' : 'MISSED'}: ten times the providers cost us ${growth.toFixed(1)} times as much`);
}
