// Runs the clinic and the simulated SMS provider together, until Ctrl-C or until either ends.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';

const { HOST = '127.0.0.1', PORT = '3000', SMS_PORT = '0', SMS_BASE_URL, DATA_DIR = '.data/clinic' } = process.env;
// Named, since the clinic's own default is refused on a machine that looks like a server.
const { DATABASE_URL = 'embedded' } = process.env;
const children = [];
let stopping = false;

function stop() {
  stopping = true;
  for (const child of children) child.kill();
}

/** Says so now, not after the clinic has spent seconds on opening its database. */
async function requireFreePort(variable, port, host) {
  try {
    const probe = createServer().listen(/^\d+$/.test(port) ? Number(port) : NaN, host);
    await once(probe, 'listening');
    await once(probe.close(), 'close');
  } catch (error) {
    const problem = error.code === 'EADDRINUSE' ? 'is taken' : `cannot be used on ${host} (${error.code})`;
    console.error(`Port ${port} ${problem}. Choose another, as in: ${variable}=3100 npm start`);
    process.exit(1);
  }
}

/** Starts an app, and resolves with its address once it listens. */
function run(app, env) {
  const child = spawn(process.execPath, [`apps/${app}/dist/main.js`], {
    env: { ...process.env, ...env },
    stdio: ['ignore', 'pipe', 'inherit'],
  });
  children.push(child);
  child.on('exit', (_code, signal) => {
    // A terminal sends Ctrl-C to the children too, and they may be quicker.
    if (!stopping && signal !== 'SIGINT') {
      console.error(`The ${app} has ended.`);
      process.exitCode = 1;
    }
    stop();
  });
  return new Promise((resolve) => {
    createInterface(child.stdout).on('line', (line) => {
      console.log(line);
      const url = /listens on (http:[\w/.:[\]]+:\d+)/.exec(line)?.[1];
      if (url) resolve(url);
    });
  });
}

async function start() {
  await requireFreePort('PORT', PORT, HOST);
  await requireFreePort('SMS_PORT', SMS_PORT, '127.0.0.1');
  for (const signal of ['SIGINT', 'SIGTERM', 'SIGHUP']) process.on(signal, stop);

  // Beside the clinic's data, so that deleting the folder empties both.
  const JOURNAL_FILE = join(DATA_DIR, 'simulated-phones.jsonl');
  const provider = SMS_BASE_URL ?? (await run('sms-provider', { PORT: SMS_PORT, JOURNAL_FILE }));
  if (stopping) return;
  console.log('Starting the clinic. Its first start takes longer, since it makes the database.');
  const clinic = await run('clinic', { DATABASE_URL, SMS_BASE_URL: provider, SMS_SIMULATOR: String(!SMS_BASE_URL) });

  console.log(`
  Front desk      ${clinic}/
  Jobs dashboard  ${clinic}/jobs
  Readiness       ${clinic}/health/ready
  Metrics         ${clinic}/metrics
  SMS provider    ${SMS_BASE_URL ? 'the one at SMS_BASE_URL' : `${provider}/simulator`}

  Book an appointment, then send its reminder:

    curl ${clinic}/appointments -H 'content-type: application/json' \\
      -d '{"patientName":"Patient 1","patientPhone":"+15550100001","startsAt":"2030-01-15T09:30:00Z"}'
    curl -X POST ${clinic}/appointments/THE_ID/reminder

  Ctrl-C stops everything.
`);
}

void start();
