import { bootApp } from '../support/boot.js';
import { probe } from '../support/health.js';
import { eventually } from '../support/servers.mjs';

/** Boots an app with warmup on. `ready()` and `failure()` wait for that answer from readiness. */
export async function bootWarming(providers, warmup = {}) {
  const booted = await bootApp({ providers, config: { warmup: { enabled: true, ...warmup } } });
  const until = (pick) => eventually(async () => pick(await probe(booted.url)) ?? false);
  return {
    ...booted,
    ready: () => until(({ code, info }) => (code === 200 ? info.warmup.pools : undefined)),
    failure: () => until(({ error }) => error.warmup?.pools.db.reason),
    warnings: () => booted.logs.filter((line) => line.startsWith('warn: "')),
  };
}
