import { fork } from 'node:child_process';
import { once } from 'node:events';
import { afterEach } from '@jest/globals';
import { eventually, LONG_WAIT_MS } from '../support/servers.mjs';

const children: any[] = [];
afterEach(() => children.splice(0).forEach((child) => child.kill('SIGKILL')));

/** Starts `fixtures/replica.mjs`. */
export async function startReplica(options) {
  const child = fork('test/jobs/fixtures/replica.mjs', [JSON.stringify(options)], { execArgv: [] });
  children.push(child);
  const exit = once(child, 'exit');
  const runs: string[] = [];
  const answers = new Map<number, any>();
  let [isReady, asks] = [false, 0];
  child.on('error', () => {});
  child.on('message', (message: any) => {
    if (message.ready) isReady = true;
    else if (message.ran) runs.push(message.ran);
    else answers.set(message.ask, message.answer);
  });
  await eventually(() => isReady, LONG_WAIT_MS);

  function send(command, ...args) {
    child.send({ ask: ++asks, command, args });
    return asks;
  }
  async function ask(command, ...args) {
    const id = send(command, ...args);
    await eventually(() => answers.has(id), LONG_WAIT_MS);
    return answers.get(id);
  }
  const kill = () => (child.kill('SIGKILL'), exit);
  const reaches = (id, state) =>
    eventually(async () => {
      const job = await ask('get', id);
      return job?.state === state && job;
    }, LONG_WAIT_MS);
  return { pid: child.pid, runs, exit, send, ask, reaches, kill, close: () => ask('close').then(kill) };
}
