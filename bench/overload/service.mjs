import { fork } from 'node:child_process';
import { once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { Client } from './client.mjs';
import { closedLoop } from './load.mjs';

const RATION_MS = 50;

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

  /**
   * Runs `load` while the server is stopped for 50 ms in each 100, as under a container's CPU limit.
   * `ranShare` is the share of the time in which it really ran, since timers fire late.
   */
  async rationed(load) {
    const { child } = this;
    const start = performance.now();
    let [isOver, stoppedMs] = [false, 0];
    // A stopped server would not see its parent go.
    const resume = () => child.kill('SIGCONT');
    const leave = () => process.exit(1);
    process.once('exit', resume).once('SIGINT', leave).once('SIGTERM', leave);

    const loaded = load().finally(() => (isOver = true));
    for (await sleep(RATION_MS); !isOver; await sleep(RATION_MS)) {
      const stoppedAt = performance.now();
      child.kill('SIGSTOP');
      await sleep(RATION_MS);
      resume();
      stoppedMs += performance.now() - stoppedAt;
    }
    process.off('exit', resume).off('SIGINT', leave).off('SIGTERM', leave);
    return { ...(await loaded), ranShare: 1 - stoppedMs / (performance.now() - start) };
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
