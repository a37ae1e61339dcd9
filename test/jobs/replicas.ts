import { fork } from 'node:child_process';
import { once } from 'node:events';
import { afterEach } from '@jest/globals';
import { eventually } from '../support/servers.mjs';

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
  await eventually(() => isReady, 50_000);

  function send(command, ...args) {
    child.send({ ask: ++asks, command, args });
    return asks;
  }
  async function ask(command, ...args) {
    const id = send(command, ...args);
    await eventually(() => answers.has(id), 40_000);
    return answers.get(id);
  }
  const kill = () => (child.kill('SIGKILL'), exit);
  const reaches = (id, state) =>
    eventually(async () => {
      const job = await ask('get', id);
      return job?.state === state && job;
    }, 40_000);
  return { pid: child.pid, runs, exit, send, ask, reaches, kill, close: () => ask('close').then(kill) };
}
