import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, readFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { beforeAll, describe, expect, it } from '@jest/globals';
import pg from 'pg';
import { redis, sql } from '../faults/stores.mjs';
import { bootJobs, tempFolder, Work } from '../jobs/harness.js';
import { afterTest } from '../support/cleanup.js';
import { probe } from '../support/health.js';
import { describeWith } from '../support/needs.js';
import { eventually, freePort, startPgbouncer, startPostgres, startRedis } from '../support/servers.mjs';

async function expectToRunAJob(url, jobConnection?) {
  const app = await bootJobs({ url }, { options: { jobConnection } });
  const { id } = await app.jobs.of(Work).quick();
  expect(await app.reaches(id, 'succeeded')).toMatchObject({ attempts: 1, history: [] });
  return app;
}

const whyNotReady = async (url) => (await probe(url)).error?.jobStore?.reason;

/** A certificate for localhost that no system trusts. */
function privateCertificate() {
  const folder = tempFolder();
  const [keyFile, certFile] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=localhost';
  const names = ['-addext', 'subjectAltName=DNS:localhost'];
  execFileSync('openssl', [...request.split(' '), ...names, '-keyout', keyFile, '-out', certFile], { stdio: 'pipe' });
  return { key: readFileSync(keyFile, 'utf8'), cert: readFileSync(certFile, 'utf8'), certFile };
}

const PASSWORDS = [
  ['a lone %', '50%off', '50%off'],
  ['a % at the end', 'sure100%', 'sure100%'],
  ['an @ and a space', 'p@ss word', 'p@ss word'],
  ['what is percent-encoded', 'a%2Fb%25c%3A%C3%A9', 'a/b%c:é'],
];

describeWith('postgres', 'a PostgreSQL URL', () => {
  let server;
  let sockets;
  let roles = 0;
  beforeAll(async () => {
    sockets = tempFolder();
    chmodSync(sockets, 0o777);
    server = await startPostgres({ settings: { unix_socket_directories: sockets } });
  });

  async function newRole(password) {
    const name = `role_${++roles}`;
    await sql(server, `CREATE ROLE ${name} SUPERUSER LOGIN PASSWORD '${password}'`);
    return name;
  }
  const urlFor = (credentials) => server.url.replace(/\/\/.*@/, `//${credentials}@`);

  it('may name a socket and no host', async () => {
    await expectToRunAJob(`${server.url.replace(/@.*\//, '@/')}?host=${sockets}&port=${server.port}`);
  });

  it.each(PASSWORDS)('may have a password with %s', async (_, written, password) => {
    const role = await newRole(password);

    await expectToRunAJob(`${urlFor(`${role}:${written}`)}?options=-c%20application_name%3D${role}`);

    const { users } = await sql(
      server,
      `SELECT count(*)::int AS users FROM pg_stat_activity WHERE application_name = '${role}'`,
    );
    expect(users).toBeGreaterThan(0);
  });

  it('yields to a password function, which is asked again after a rotation', async () => {
    let password = 'first';
    const role = await newRole(password);
    const { jobs, reaches } = await expectToRunAJob(urlFor(role), { password: async () => password });

    password = 'second';
    await sql(server, `ALTER ROLE ${role} PASSWORD 'second'`);
    await sql(server, `SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '${role}'`);

    await eventually(() => jobs.of(Work, { id: 'after' }).quick());
    await reaches('after', 'succeeded');
  });

  it('reaches a server with a private CA, given as an option or as a file', async () => {
    const { key, cert, certFile } = privateCertificate();
    // The server writes its own copy, since it takes only a key that it owns.
    const save = (pem, file) => `COPY (SELECT unnest(string_to_array('${pem}', E'\\n'))) TO PROGRAM 'cat > ${file}'`;
    await sql(
      server,
      save(key, 'server.key'),
      save(cert, 'server.crt'),
      'ALTER SYSTEM SET ssl = on',
      'SELECT pg_reload_conf()',
    );
    await eventually(async () => (await sql(server, 'SHOW ssl')).ssl === 'on');
    const url = `${server.url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full`;

    const untrusting = await bootJobs({ url });
    await eventually(async () => expect(await whyNotReady(untrusting.url)).toMatch(/self.signed certificate/));
    await expectToRunAJob(url, { ssl: { ca: cert } });
    await expectToRunAJob(`${url}&sslrootcert=${certFile}`);
  });
});

describeWith(['postgres', 'pgbouncer'], 'jobs behind PgBouncer', () => {
  let server;
  beforeAll(async () => {
    server = await startPostgres({ settings: { default_transaction_isolation: 'repeatable read' } });
  });

  it.each(['session', 'transaction'])('run once each in %s mode, from an empty database on', async (mode) => {
    await sql(server, 'DROP SCHEMA IF EXISTS bullmq CASCADE');
    const pooler = await startPgbouncer(server.url, { settings: { pool_mode: mode } });
    const { jobs, work, metric, logs } = await expectToRunAJob(pooler.url);

    await Promise.all(Array.from({ length: 100 }, (_, index) => jobs.of(Work).quick(index)));

    await eventually(async () => (await metric('resilience_jobs', 'state="succeeded"')) === 101);
    expect(work.runs).toHaveLength(101);
    expect(logs.filter((line) => line.startsWith('error'))).toEqual([]);
  });

  it('fail readiness in statement mode, and say why', async () => {
    const pooler = await startPgbouncer(server.url, { settings: { pool_mode: 'statement' } });
    const { url } = await bootJobs({ url: pooler.url });

    await eventually(async () => expect(await whyNotReady(url)).toContain('statement pooling mode'));
  });

  it("leave nothing on a session that the pooler's other clients get", async () => {
    const pooler = await startPgbouncer(server.url, { settings: { default_pool_size: 1 } });
    await expectToRunAJob(pooler.url);

    const session = await sql(
      pooler,
      `SELECT current_setting('search_path') AS path, current_setting('transaction_isolation') AS isolation,
              current_setting('lock_timeout') AS timeout, (SELECT count(*)::int FROM pg_listening_channels()) AS channels`,
    );

    expect(session).toEqual({ path: '"$user", public', isolation: 'repeatable read', timeout: '0', channels: 0 });
  });
});

describeWith('redis', 'a Redis URL', () => {
  let server;
  let users = 0;
  beforeAll(async () => {
    server = await startRedis();
  });

  async function newUser(password, rights = '+@all') {
    const name = `user-${++users}`;
    await redis(server, 'ACL', 'SETUSER', name, 'on', `>${password}`, '~*', ...rights.split(' '));
    return name;
  }
  const urlFor = (credentials) => server.url.replace('//', `//${credentials}@`);

  /** Ends TLS in front of the server, as a cloud's gateway does, and notes the name that each client asks for. */
  async function startGateway(certificate) {
    const serverNames = new Set();
    const gateway = createServer(certificate, (client) => {
      serverNames.add(client.servername);
      const upstream = connect(server.port, '127.0.0.1').on('error', () => {});
      client.on('error', () => {}).on('close', () => upstream.destroy());
      client.pipe(upstream).pipe(client);
    });
    await once(gateway.listen(0, '127.0.0.1'), 'listening');
    afterTest(() => void gateway.close());
    return { address: `localhost:${(gateway.address() as any).port}`, serverNames };
  }

  it.each(PASSWORDS)('may have a password with %s', async (_, written, password) => {
    await expectToRunAJob(urlFor(`${await newUser(password)}:${written}`));
  });

  it('may name a database', async () => {
    await expectToRunAJob(`${server.url}/3?family=4`);

    expect(await redis(server, 'INFO', 'keyspace')).toContain('db3:');
  });

  it.each(['rediss', 'REDISS'])(
    'with %s:// speaks only TLS, names the server, and takes a private CA',
    async (scheme) => {
      const certificate = privateCertificate();
      const { address, serverNames } = await startGateway(certificate);
      const url = `${scheme}://${address}?family=4`;

      const untrusting = await bootJobs({ url });
      await eventually(async () => expect(await whyNotReady(untrusting.url)).toMatch(/self.signed certificate/));
      await expectToRunAJob(url, { tls: { ca: certificate.cert } });

      expect(serverNames).toEqual(new Set(['localhost']));
    },
  );

  it('yields to a password function, which is asked again after a rotation', async () => {
    let password = 'first';
    const user = await newUser(password);
    const { jobs, reaches } = await expectToRunAJob(urlFor(user), { password: async () => password });

    password = 'second';
    await redis(server, 'ACL', 'SETUSER', user, 'resetpass', '>second');
    await redis(server, 'CLIENT', 'KILL', 'USER', user);

    await eventually(() => jobs.of(Work, { id: 'after' }).quick());
    await reaches('after', 'succeeded');
  });

  it.each([
    ['a wrong password', 'wrong-secret', '+@all', 'WRONGPASS'],
    ['a user who may run no script', 'right-secret', '+@all -@scripting', 'NOPERM'],
  ])('with %s fails readiness, and says why', async (_, password, rights, reason) => {
    const { url, logs } = await bootJobs({ url: urlFor(`${await newUser('right-secret', rights)}:${password}`) });

    await eventually(async () => expect(await whyNotReady(url)).toContain(reason));
    expect(JSON.stringify([await probe(url), logs])).not.toContain(password);
  });

  it.each([
    ['a database that the server lacks', '/99', 'DB index is out of range'],
    ['a key prefix', '?keyPrefix=app', 'prefix'],
  ])('with %s fails readiness, and says why', async (_, ending, reason) => {
    const { url } = await bootJobs({ url: server.url + ending });

    await eventually(async () => expect(await whyNotReady(url)).toContain(reason));
  });

  it('of a cluster fails readiness, and says why', async () => {
    const node = await startRedis({ settings: { 'cluster-enabled': 'yes' } });
    const { url } = await bootJobs({ url: node.url });

    await eventually(async () => expect(await whyNotReady(url)).toContain('Redis Cluster is not supported'));
  });

  it('is reached though the password function once never answered', async () => {
    const answers = [new Promise(() => {})];
    const password = () => answers.pop() ?? 'secret';
    const { jobs, reaches } = await bootJobs(
      { url: urlFor(await newUser('secret')) },
      { options: { jobConnection: { password } } },
    );

    await eventually(() => jobs.of(Work, { id: 'after' }).quick());
    expect(await reaches('after', 'succeeded')).toMatchObject({ attempts: 1 });
  });
});

describe('jobConnection', () => {
  it.each([
    ['a URL', 'postgres://app:secret@db/app', 'must be an object of options for pg or ioredis'],
    ['a pool', new pg.Pool(), 'not a client or a pool'],
    ['room for one connection', { max: 1 }, 'jobConnection.max must be at least 2'],
  ])('fails the start when it is %s', async (_, jobConnection, advice) => {
    const url = `postgres://127.0.0.1:${await freePort()}/app`;

    const error = await bootJobs({ url }, { options: { jobConnection } }).catch((thrown) => thrown);

    expect(error.message).toContain(advice);
    expect(error.message).not.toContain('secret');
  });
});
