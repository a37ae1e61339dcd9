// What `forRoot` adds to an app's start. Nest and the peers are loaded before the clock starts, in both.
import { execFileSync } from 'node:child_process';
import { fileURLToPath } from 'node:url';

const RUNS = 9;
const PROVIDERS_IN_A_MODULE = 10;

/** CPU milliseconds from `create` to listening. One provider in ten has a fully guarded method. */
async function boot(size, withModule) {
  const { NestFactory } = await import('@nestjs/core');
  await Promise.all(['@nestjs/platform-express', '@nestjs/terminus', 'prom-client'].map((peer) => import(peer)));
  const { ResilienceModule } = await import('nestjs-resilience-starter');
  const { appModule, guardedProvider } = await import('./calls/guarded-app.mjs');
  const imports = Array.from({ length: size / PROVIDERS_IN_A_MODULE }, (_, n) => {
    const providers = Array.from({ length: PROVIDERS_IN_A_MODULE - 1 }, () => class Plain {});
    const named = providers.map((useClass, at) => ({ provide: `Plain${n}.${at}`, useClass }));
    return appModule({ providers: [...named, guardedProvider(`Guarded${n}`, async () => {})] });
  });
  const start = process.cpuUsage();
  if (withModule) imports.push(ResilienceModule.forRoot());
  const app = await NestFactory.create(appModule({ imports }), { logger: false });
  await app.listen(0, '127.0.0.1');
  const { user, system } = process.cpuUsage(start);
  await app.close();
  return (user + system) / 1000;
}

function compare(size) {
  const run = (mode) => Number(execFileSync(process.execPath, [fileURLToPath(import.meta.url), String(size), mode]));
  const rounds = Array.from({ length: RUNS }, () => [run('without'), run('with')]);
  const [without, withIt] = [0, 1].map((at) => rounds.map((round) => round[at]).sort((a, b) => a - b)[RUNS >> 1]);
  const ours = `ours ${(withIt - without).toFixed(0)} ms, ${(withIt / without).toFixed(2)}x`;
  console.log(`${size} providers: ${without.toFixed(0)} ms without forRoot, ${withIt.toFixed(0)} ms with; ${ours}`);
  return { ratio: withIt / without, share: withIt - without };
}

if (process.argv[2]) {
  console.log(await boot(Number(process.argv[2]), process.argv[3] === 'with'));
} else {
  const [small, large] = [500, 5000].map(compare);
  const growth = large.share / small.share;
  console.log(`${small.ratio <= 1.25 ? 'met' : 'MISSED'}: at most 1.25x with 500 providers`);
  console.log(`${growth <= 10 ? 'met' : 'MISSED'}: ten times the providers cost us ${growth.toFixed(1)} times as much`);
}
