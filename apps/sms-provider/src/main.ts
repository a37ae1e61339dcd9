import type { AddressInfo } from 'node:net';
import { Journal } from './journal.js';
import { serve } from './server.js';
import { Simulator } from './simulator.js';

const { PORT = '3001', JOURNAL_FILE } = process.env;
const simulator = new Simulator(JOURNAL_FILE ? new Journal(JOURNAL_FILE) : undefined);

const server = serve(simulator).listen(Number(PORT), '127.0.0.1', () => {
  const { port } = server.address() as AddressInfo;
  console.log(`The simulated SMS provider listens on http://127.0.0.1:${port}`);
});
