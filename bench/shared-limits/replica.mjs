// One replica, whose callers never rest. Its wall clock is set apart from the others'.
import { once } from 'node:events';
import { connect } from 'node:net';
import { bootSharing } from './app.mjs';
import { machineTime } from './fleet.mjs';

const CALLERS = 8;
const { url, rate, providerPort, rank, skewMs } = JSON.parse(process.argv[2]);

const { now } = Date;
Date.now = () => now() + skewMs;

const { pipeline } = await bootSharing(url, rate);
const provider = connect({ port: providerPort, host: '127.0.0.1', noDelay: true });
const report = { failed: 0, longestStoreWaitMs: 0 };

const { sharedTokens } = pipeline.policies[0].app;
const reserve = sharedTokens.reserve.bind(sharedTokens);
sharedTokens.reserve = async (request) => {
  const askedAt = performance.now();
  const grant = await reserve(request);
  report.longestStoreWaitMs = Math.max(report.longestStoreWaitMs, performance.now() - askedAt);
  return grant;
};

async function callWithoutRest() {
  const call = () => provider.write(`${JSON.stringify({ rank, at: machineTime() })}\n`);
  for (;;) await pipeline.execute(call).catch(() => report.failed++);
}

process.on('disconnect', () => process.exit());
process.send('ready');
await once(process, 'message');
for (let caller = 0; caller < CALLERS; caller++) void callWithoutRest();
process.on('message', () => process.send(report));
