// A backlog of 100 reminders through a long outage, with the clinic's own settings.
// Usage: npm run test:outage [-- MINUTES]
import { rideOutOutage } from './clinic/outage.mjs';
import { runScript, startClinic, startProvider } from './clinic/rig.mjs';

const BACKLOG = 100;
const minutes = Number(process.argv[2] ?? 10);
if (!(minutes > 0 && minutes <= 120)) {
  console.error('Usage: npm run test:outage [-- MINUTES], with up to 120 minutes. Default: 10.');
  process.exit(2);
}

await runScript(async () => {
  const provider = await startProvider();
  const clinic = await startClinic(provider);
  console.log(`${BACKLOG} reminders meet an outage of ${minutes} min. Watch them at ${clinic.url}/jobs`);
  const report = () => `${provider.calls} calls to the provider, ${Object.keys(provider.phones).length} texts`;
  setInterval(() => console.log(`  ${Math.round(process.uptime())} s: ${report()}`), 30_000).unref();

  const { callsInOutage, drainMs, statuses, texts } = await rideOutOutage({
    clinic,
    provider,
    backlog: BACKLOG,
    outageMs: minutes * 60_000,
    // The longest wait between two attempts of a job is an hour.
    drainTimeoutMs: 65 * 60_000,
  });

  console.log(`Sent: ${statuses.sent}. Failed: ${statuses.failed}. Texted twice: ${texts.textedTwice}.`);
  console.log(`The provider got ${callsInOutage} calls while it was down.`);
  console.log(`The last reminder was sent ${(drainMs / 1000).toFixed(1)} s after its return.`);
  if (statuses.sent !== BACKLOG || texts.lost > 0 || texts.textedTwice > 0) process.exitCode = 1;
});
