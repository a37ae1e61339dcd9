import { fork } from 'node:child_process';
import { once } from 'node:events';
import { Client } from './client.mjs';
import { closedLoop } from './load.mjs';

/** One contender's server, in a process of its own. */
export class Service {
  constructor(settings) {
    this.settings = settings;
  }

  /** Starts it, warm, unless it runs. */
  async start() {
    if (this.child) return this;
    this.child = fork(new URL('server.mjs', import.meta.url), [JSON.stringify(this.settings)]);
    this.port = await this.message();
    const client = new Client(this.port);
    await closedLoop(client, '/trivial', { callers: 8, requests: 1000 });
    await closedLoop(client, '/work', { callers: 2, requests: 20 });
    client.close();
    return this;
  }

  usage() {
    this.child.send('usage');
    return this.message();
  }

  /** An overloaded server may have minutes of work left for clients that are gone. The next row gets a new one. */
  async stopIfBehind() {
    const client = new Client(this.port, { keepAlive: false, patienceMs: 300 });
    const { outcome } = await client.get('/work');
    if (outcome !== 'served') await this.stop();
  }

  async stop() {
    const { child } = this;
    this.child = undefined;
    if (child?.kill('SIGKILL')) await once(child, 'exit');
  }

  async message() {
    const [message] = await once(this.child, 'message', { signal: AbortSignal.timeout(60_000) });
    return message;
  }
}
