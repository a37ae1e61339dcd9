import { setTimeout as sleep } from 'node:timers/promises';
import { tally } from './rig.mjs';

/** Queues a backlog behind a provider that stays down for `outageMs`, and times its drain. */
export async function rideOutOutage({ clinic, provider, backlog, outageMs, drainTimeoutMs }) {
  const appointments = await clinic.bookMany(backlog);
  provider.switchTo({ mode: 'down' });
  const outage = sleep(outageMs);
  for (const appointment of appointments) await clinic.remind(appointment);
  await outage;

  const callsInOutage = provider.calls;
  provider.switchTo({ mode: 'up' });
  const backAt = performance.now();
  const statuses = await clinic.settled(drainTimeoutMs);
  const drainMs = performance.now() - backAt;
  return { callsInOutage, drainMs, statuses, texts: tally(provider, appointments) };
}
