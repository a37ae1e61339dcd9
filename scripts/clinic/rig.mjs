// The built clinic as a real process, and the simulated provider, on loopback: for the drills and the tests.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { serve } from '../../apps/sms-provider/dist/server.js';
import { Simulator } from '../../apps/sms-provider/dist/simulator.js';
import { withEmptyDatabase } from '../../test/support/embedded.mjs';
import { eventually, freePort } from '../../test/support/servers.mjs';

const MAIN = fileURLToPath(new URL('../../apps/clinic/dist/main.js', import.meta.url));
const START_TIMEOUT = 120_000;
const cleanups = [];
let patients = 0;

/** Ends all that was started here, and removes its folders. */
export async function tearDown() {
  for (const cleanUp of cleanups.splice(0).reverse()) await cleanUp();
}

/** Runs a script's work, and tears down however it ends. */
export async function runScript(work) {
  for (const signal of ['SIGINT', 'SIGTERM']) {
    process.once(signal, () => void tearDown().then(() => process.exit(130)));
  }
  try {
    await work();
  } finally {
    await tearDown();
  }
}

export function tempFolder() {
  const folder = mkdtempSync(join(tmpdir(), 'clinic-'));
  cleanups.push(() => rmSync(folder, { recursive: true, force: true, maxRetries: 3 }));
  return folder;
}

/** Serves on a free port, and gives the address. */
export async function listen(server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  cleanups.push(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

/** The simulator runs in this process, so that its fault and its phones are at hand. */
export async function startProvider() {
  const simulator = new Simulator();
  return Object.assign(simulator, { url: await listen(serve(simulator)) });
}

/** A process with only the given variables, whose output gathers in `log`. */
export function launch(command, args, { env = {}, ...options } = {}) {
  const child = spawn(command, args, { env: { PATH: process.env.PATH, NO_COLOR: '1', ...env }, ...options });
  const run = {
    child,
    log: '',
    exited: once(child, 'close').then(([code, signal]) => ({ code, signal })),
    end(signal) {
      child.kill(signal);
      return run.exited;
    },
    /** Waits as `eventually` does, but gives up with the log as soon as the process has ended. */
    async until(check) {
      const hasEnded = () => (child.exitCode ?? child.signalCode) !== null;
      const result = await eventually(() => hasEnded() || check(), START_TIMEOUT);
      if (hasEnded()) throw new Error(`${args.join(' ')} has ended:\n${run.log}`);
      return result;
    },
  };
  for (const output of [child.stdout, child.stderr]) output.on('data', (text) => (run.log += text));
  cleanups.push(() => run.end('SIGKILL'));
  return run;
}

/** The clinic's HTTP API. */
export class ClinicApi {
  constructor(url) {
    this.url = url;
  }

  async request(method, path, body, sentHeaders = {}) {
    const response = await fetch(this.url + path, {
      method,
      // A busy clinic can close an idle connection just as it is reused.
      headers: { connection: 'close', ...(body && { 'content-type': 'application/json' }), ...sentHeaders },
      body: body && JSON.stringify(body),
      signal: AbortSignal.timeout(60_000),
    });
    const isJson = response.headers.get('content-type')?.includes('json');
    const { status, headers } = response;
    return { status, headers, body: isJson ? await response.json() : await response.text() };
  }

  get(path) {
    return this.request('GET', path);
  }

  /** Books for a new patient with a phone of their own. */
  async book(fields = {}) {
    const booking = {
      patientName: `Patient ${++patients}`,
      patientPhone: `+${15550100000 + patients}`,
      startsAt: '2030-01-15T09:30:00Z',
      ...fields,
    };
    const { status, body } = await this.request('POST', '/appointments', booking);
    if (status !== 201) throw new Error(`Booking gave ${status}: ${JSON.stringify(body)}`);
    return { id: body.id, phone: booking.patientPhone };
  }

  async bookMany(count) {
    const appointments = [];
    while (appointments.length < count) appointments.push(await this.book());
    return appointments;
  }

  remind({ id }, mode = '') {
    return this.request('POST', `/appointments/${id}/reminder${mode && `?mode=${mode}`}`);
  }

  async statusOf({ id }) {
    return (await this.get(`/appointments/${id}`)).body.status;
  }

  /** How many reminders have each status. */
  async statuses() {
    const counts = { pending: 0, sent: 0, failed: 0 };
    for (const { status } of (await this.get('/appointments')).body) counts[status]++;
    return counts;
  }

  /** Waits until no reminder is pending, and gives the counts. */
  async settled(timeoutMs) {
    return eventually(async () => {
      await sleep(500);
      const counts = await this.statuses();
      if (counts.pending > 0) throw new Error(`Reminders are still pending: ${JSON.stringify(counts)}`);
      return counts;
    }, timeoutMs);
  }

  /** The sum of the series that have this name and contain each of these labels. */
  async metric(name, ...labels) {
    const lines = (await this.get('/metrics')).body
      .split('\n')
      .filter((line) => line.startsWith(`${name}{`) && labels.every((label) => line.includes(label)));
    if (lines.length === 0) throw new Error(`/metrics has no ${name} with ${labels.join(', ')}`);
    return lines.reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
  }
}

export class Clinic extends ClinicApi {
  /** A clinic with a port and a data folder of its own, not yet started. */
  static async create(provider, env = {}) {
    const port = await freePort();
    const clinic = new Clinic(`http://127.0.0.1:${port}`);
    clinic.env = { PORT: String(port), SMS_BASE_URL: provider.url, ...env };
    if (!env.DATABASE_URL) clinic.env.DATA_DIR ??= withEmptyDatabase(tempFolder());
    return clinic;
  }

  launch() {
    return (this.process = launch(process.execPath, [MAIN], { env: this.env }));
  }

  async start(probe = '/health/ready') {
    await this.launch().until(async () => (await this.get(probe)).status === 200);
    return this;
  }

  async crashAndRestart() {
    await this.process.end('SIGKILL');
    await this.start();
  }
}

export async function startClinic(provider, env = {}) {
  return (await Clinic.create(provider, env)).start();
}

/** What became of these appointments' reminders, counted at the provider. */
export function tally(provider, appointments) {
  const texts = appointments.map(({ phone }) => provider.phones[phone]?.length ?? 0);
  const count = (matches) => texts.filter(matches).length;
  return { delivered: count((n) => n > 0), lost: count((n) => n === 0), textedTwice: count((n) => n > 1) };
}
