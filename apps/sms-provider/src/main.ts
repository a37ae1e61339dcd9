import type { AddressInfo } from 'node:net';
import { serve } from './server.js';
import { Simulator } from './simulator.js';

const server = serve(new Simulator()).listen(Number(process.env.PORT ?? 3001), '127.0.0.1', () => {
  const { port } = server.address() as AddressInfo;
  console.log(`The simulated SMS provider listens on http://127.0.0.1:${port}`);
});
