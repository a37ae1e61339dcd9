// Real servers for tests, scripts and benchmarks: on loopback, in throwaway folders.
import { execFile, execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import {
  accessSync,
  chmodSync,
  chownSync,
  constants,
  existsSync,
  mkdtempSync,
  readdirSync,
  writeFileSync,
} from 'node:fs';
import { createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { promisify } from 'node:util';

const HOST = '127.0.0.1';
const PASSWORD = 'test-db-secret';
const START_TIMEOUT = 50_000;

/** For a wait on a process's start, a lease or a backlog. It only ends a hang, so a busy machine never reaches it. */
export const LONG_WAIT_MS = 120_000;
/** For `jest.setTimeout` in a file that has such waits. */
export const LONG_TEST_MS = 300_000;

// The server is ended when its shell's stdin closes, which happens even if this process is killed.
const SUPERVISOR = `
  signal=$1; shift; exec 3<&0
  "$@" & server=$!
  (read _ <&3; kill -s "$signal" $server) >/dev/null 2>&1 &
  wait $server`;
const JANITOR = 'read _; rm -rf "$1" || { sleep 3; rm -rf "$1"; }';

const openServers = new Set();

/** The full path of a program, or undefined. Also looks where Debian keeps servers, off the PATH. */
export function findProgram(name) {
  const postgres = '/usr/lib/postgresql';
  const versions = existsSync(postgres) ? readdirSync(postgres).sort((a, b) => b - a) : [];
  const folders = [
    ...(process.env.PATH ?? '').split(delimiter),
    ...versions.map((version) => join(postgres, version, 'bin')),
    '/usr/sbin',
  ];
  return folders.map((folder) => join(folder, name)).find(isExecutable);
}

/** A free port below the range that the system hands out, so that no client takes it while a server is stopped. */
export async function freePort() {
  for (;;) {
    const port = 15_000 + Math.floor(Math.random() * 17_000);
    const probe = createServer().listen(port, HOST);
    try {
      await once(probe, 'listening');
      await promisify(probe.close).call(probe);
      return port;
    } catch (error) {
      if (error.code !== 'EADDRINUSE') throw error;
    }
  }
}

/** Calls `check` until it neither throws nor returns false, and gives its result. */
export async function eventually(check, timeoutMs = 20_000) {
  const deadline = performance.now() + timeoutMs;
  for (;;) {
    try {
      const result = await check();
      if (result !== false) return result;
      throw new Error(`Still false after ${timeoutMs} ms: ${check}`);
    } catch (error) {
      if (performance.now() > deadline) throw error;
    }
    await sleep(25);
  }
}

/**
 * PostgreSQL with a password. `settings` are the server's own, such as `{ max_connections: 10 }`.
 * With `standbyOf` it is a streaming replica of that server.
 */
export function startPostgres({ settings, port, standbyOf } = {}) {
  return startServer({
    port,
    url: (at) => `postgres://postgres:${PASSWORD}@${HOST}:${at}/postgres`,
    async prepare(folder, run) {
      if (standbyOf) {
        const copy = ['--pgdata=data', '--no-sync', '--checkpoint=fast', '--write-recovery-conf'];
        return run('pg_basebackup', [...copy, `--dbname=${standbyOf.url}`]);
      }
      writeFileSync(join(folder, 'password'), PASSWORD, { mode: 0o644 });
      const options = '--username=postgres --pwfile=password --auth=scram-sha-256 --encoding=UTF8 --no-locale';
      await run('initdb', ['--pgdata=data', '--no-sync', ...options.split(' ')]);
    },
    program: 'postgres',
    args: (folder, at) => [
      '-D',
      join(folder, 'data'),
      ...flags({ port: at, listen_addresses: HOST, unix_socket_directories: '', fsync: 'off', ...settings }),
    ],
    ready: /ready to accept (read-only )?connections/,
    // SIGTERM would wait for every client to leave.
    signal: 'INT',
  });
}

/** Redis that keeps its data through a restart. */
export function startRedis({ settings, port } = {}) {
  return startServer({
    port,
    url: (at) => `redis://${HOST}:${at}`,
    program: 'redis-server',
    args: (folder, at) =>
      Object.entries({ port: at, bind: HOST, dir: folder, appendonly: 'yes', save: '', ...settings }).flatMap(
        ([name, value]) => [`--${name}`, String(value)],
      ),
    ready: /Ready to accept connections/,
  });
}

/** One Sentinel, which by itself replaces the Redis server `primary` once that has been down for two seconds. */
export function startSentinel(name, primary, { settings, ready = /\+slave slave/ } = {}) {
  return startServer({
    url: (at) => `redis://${HOST}:${at}`,
    program: 'redis-server',
    args(folder, at) {
      const watch = [
        `sentinel monitor ${name} ${HOST} ${primary.port} 1`,
        `sentinel down-after-milliseconds ${name} 2000`,
      ];
      const file = join(folder, 'sentinel.conf');
      const own = Object.entries({ port: at, bind: HOST, dir: folder, ...settings }).map((pair) => pair.join(' '));
      writeFileSync(file, [...own, ...watch].join('\n'));
      // Sentinel keeps its state there, and may run as another user.
      chmodSync(file, 0o666);
      return [file, '--sentinel'];
    },
    ready,
  });
}

/** MariaDB with one database, and a user who may do everything. */
export function startMariadb({ settings, port } = {}) {
  const small = { innodb_log_file_size: '8M', innodb_buffer_pool_size: '32M', innodb_flush_log_at_trx_commit: 0 };
  const common = (folder) => ['--no-defaults', ...flags({ datadir: join(folder, 'data'), ...small })];
  return startServer({
    port,
    url: (at) => `mysql://app:${PASSWORD}@${HOST}:${at}/app`,
    async prepare(folder, run) {
      const statements = [
        'CREATE DATABASE IF NOT EXISTS app;',
        `CREATE USER IF NOT EXISTS app IDENTIFIED BY '${PASSWORD}';`,
        'GRANT ALL ON *.* TO app WITH GRANT OPTION;',
      ];
      writeFileSync(join(folder, 'init.sql'), statements.join('\n'), { mode: 0o644 });
      await run('mariadb-install-db', [...common(folder), '--skip-test-db', '--skip-name-resolve']);
    },
    program: 'mariadbd',
    args: (folder, at) => [
      ...common(folder),
      '--skip-name-resolve',
      ...flags({ port: at, bind_address: HOST, socket: join(folder, 'socket') }),
      ...flags({ init_file: join(folder, 'init.sql'), ...settings }),
    ],
    ready: /ready for connections/,
  });
}

/** MongoDB as the one member of a replica set, which is left to initiate. It accepts fail points. */
export function startMongo() {
  return startServer({
    url: (at) => `mongodb://${HOST}:${at}/app?directConnection=true`,
    program: 'mongod',
    args: (folder, at) => [
      '--nounixsocket',
      ...flags({ port: at, bind_ip: HOST, dbpath: folder, replSet: 'test', wiredTigerCacheSizeGB: 0.25 }),
      ...flags({ setParameter: 'enableTestCommands=1' }),
      ...flags({ setParameter: 'shutdownTimeoutMillisForSignaledShutdown=0' }),
    ],
    ready: /Waiting for connections/,
  });
}

/** PgBouncer in front of the PostgreSQL at `postgresUrl`. `settings` are its own, such as `{ pool_mode: 'session' }`. */
export function startPgbouncer(postgresUrl, { settings } = {}) {
  const { port, username, password, pathname } = new URL(postgresUrl);
  return startServer({
    url: (at) => `postgres://${username}:${password}@${HOST}:${at}${pathname}`,
    program: 'pgbouncer',
    args(folder, at) {
      const own = { listen_addr: HOST, listen_port: at, unix_socket_dir: '', auth_type: 'any' };
      const lines = [
        '[databases]',
        `* = host=${HOST} port=${port} user=${username} password=${password}`,
        '[pgbouncer]',
        ...Object.entries({ ...own, pool_mode: 'transaction', ...settings }).map(([key, value]) => `${key} = ${value}`),
      ];
      writeFileSync(join(folder, 'pgbouncer.ini'), lines.join('\n'), { mode: 0o644 });
      return ['pgbouncer.ini'];
    },
    ready: /process up/,
  });
}

/** Ends every server that is still open and removes its folder. */
export async function closeServers() {
  await Promise.all([...openServers].map((server) => server.close()));
}

/** `stop()` keeps the data and the port for `start()`; `close()` removes the data too. */
async function startServer({ port: wantedPort, url, prepare, program, args, ready, signal = 'TERM' }) {
  const port = wantedPort ?? (await freePort());
  const folder = mkdtempSync(join(tmpdir(), `resilience-${program}-`));
  const janitor = spawn('sh', ['-c', JANITOR, 'sh', folder], { stdio: ['pipe', 'ignore', 'ignore'], detached: true });
  janitor.unref();
  janitor.stdin.unref();
  const user = unprivilegedUser();
  if (user) chownSync(folder, user.uid, user.gid);
  const options = { ...user, cwd: folder, env: { PATH: process.env.PATH, LC_ALL: 'C', TMPDIR: folder } };
  let running;

  const server = {
    url: url(port),
    port,
    async start() {
      if (running) return;
      const command = ['-c', SUPERVISOR, 'sh', signal, needProgram(program), ...args(folder, port)];
      const child = spawn('sh', command, { ...options, detached: true });
      running = { child, ended: once(child, 'close') };
      await untilLogged(child, ready, program);
    },
    async stop() {
      running?.child.stdin.destroy();
      await running?.ended;
      running = undefined;
    },
    async restart() {
      await server.stop();
      await server.start();
    },
    async close() {
      openServers.delete(server);
      await server.stop();
      janitor.stdin.destroy();
    },
  };
  openServers.add(server);
  try {
    await prepare?.(folder, (name, list) => promisify(execFile)(needProgram(name), list, options));
    await server.start();
  } catch (error) {
    await server.close();
    throw error;
  }
  return server;
}

function untilLogged(child, pattern, program) {
  let log = '';
  let timer;
  return new Promise((resolve, reject) => {
    const fail = () => reject(new Error(`${program} did not start:\n${log}`));
    const read = (chunk) => {
      log = (log + chunk).slice(-8_000);
      if (pattern.test(log)) resolve();
    };
    child.stdout.on('data', read);
    child.stderr.on('data', read);
    child.on('close', fail);
    timer = setTimeout(fail, START_TIMEOUT);
  }).finally(() => clearTimeout(timer));
}

// PostgreSQL and MariaDB refuse to run as root.
function unprivilegedUser() {
  if (process.getuid?.() !== 0) return undefined;
  const id = (flag) => Number(execFileSync('id', [flag, 'nobody'], { encoding: 'utf8' }));
  return { uid: id('-u'), gid: id('-g') };
}

function flags(settings) {
  return Object.entries(settings).map(([name, value]) => `--${name}=${value}`);
}

function needProgram(name) {
  const path = findProgram(name);
  if (!path) throw new Error(`${name} was not found. Install it, or add its folder to PATH.`);
  return path;
}

function isExecutable(path) {
  try {
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}
