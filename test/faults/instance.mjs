import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { fileURLToPath } from 'node:url';

const ANSWER_TIMEOUT_MS = 20_000;

/** In a namespace of its own, so that the mount needs no privilege and ends with the process. */
export const ON_A_SMALL_DISK = (folder) => [
  ...['unshare', '--user', '--map-root-user', '--mount'],
  ...['sh', '-c', 'mount -t tmpfs -o size=120m tmpfs "$0" && exec "$@"', folder],
];

/** Starts an app of `fixtures/`, by way of `launcher` if there is one. */
export function spawnInstance(options, { app = 'app.mjs', launcher = [], onSuccess }) {
  const file = fileURLToPath(new URL(`fixtures/${app}`, import.meta.url));
  const [program, ...args] = [...launcher, process.execPath, file, JSON.stringify(options)];
  const child = spawn(program, args, { stdio: ['ignore', 'ignore', 'inherit', 'ipc'] });
  const exited = once(child, 'exit');
  const calls = new Map();
  const logs = [];
  let url;

  const started = new Promise((resolve, reject) => {
    exited.then(() => reject(new Error('The app did not start')), reject);
    child.on('message', (message) => {
      if ('url' in message) resolve((url = message.url));
      if ('logged' in message) logs.push(message.logged);
      if ('succeeded' in message) onSuccess(message.succeeded);
      if ('call' in message) calls.get(message.call)(message);
    });
  });

  function ask(command, ...args) {
    return new Promise((resolve, reject) => {
      const timer = setTimeout(() => reject(new Error(`The app did not answer ${command}`)), ANSWER_TIMEOUT_MS).unref();
      const call = calls.size;
      calls.set(call, ({ result, error }) => {
        clearTimeout(timer);
        if (error) reject(Object.assign(new Error(), error));
        else resolve(result);
      });
      child.send({ call, command, args }, (error) => error && reject(error));
    });
  }

  /** The gauges of the queue, by short names: `up`, `age`, and one for each state. */
  async function scrape() {
    // After a stall of its loop, the app would close a kept connection as idle, with our request on it.
    const headers = { connection: 'close' };
    const response = await fetch(`${url}/metrics`, { headers, signal: AbortSignal.timeout(ANSWER_TIMEOUT_MS) });
    const text = await response.text();
    const valueOf = (series) => Number(new RegExp(`^${series}\\{.* (\\S+)$`, 'm').exec(text)?.[1]);
    const states = [...text.matchAll(/^resilience_jobs\{.*state="(\w+)".* (\S+)$/gm)];
    return {
      up: valueOf('resilience_jobs_store_up'),
      outages: valueOf('resilience_jobs_store_outages_total'),
      age: valueOf('resilience_jobs_oldest_waiting_age_seconds'),
      clockOffset: valueOf('resilience_jobs_clock_offset_seconds'),
      ...Object.fromEntries(states.map(([, state, count]) => [state, Number(count)])),
    };
  }

  async function kill() {
    child.kill('SIGKILL');
    await exited;
  }

  return { pid: child.pid, started, logs, ask, scrape, kill };
}
