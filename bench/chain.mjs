// Three services and a real PostgreSQL under faults, with propagation and @Idempotent off and then on.
import { closeServers, startPostgres } from '../test/support/servers.mjs';
import { keepsPromises, runChain } from './chain/run.mjs';

const PAYMENTS = 1000;
const DEFAULT_RETRY_DELAY = 1000;

const LEGEND = `
calls, mostCalls  calls to the ledger in all, and the most for one payment
lateCalls         calls to the ledger after the customer had left
retriesForNobody  retries that a service began after its own caller had left, with no payment in doubt
doubled           booked more than once
lost              reported as paid, but not booked
misreported       reported as not paid, but booked
The rest say what the customers were told, or that they left first.`;

try {
  const { url: storeUrl } = await startPostgres();
  for (const isOn of [false, true]) {
    console.log(`\n${PAYMENTS} payments through gateway → payments → ledger, with the features ${isOn ? 'on' : 'off'}`);
    const figures = await runChain({ isOn, storeUrl, payments: PAYMENTS, retryDelay: DEFAULT_RETRY_DELAY });
    console.table(figures);
    if (isOn && !Object.values(figures).every(keepsPromises)) process.exitCode = 1;
  }
  console.log(LEGEND);
  console.log(
    process.exitCode ? '\nA promise was BROKEN with the features on.' : '\nWith them on, every promise held.',
  );
} finally {
  await closeServers();
}
