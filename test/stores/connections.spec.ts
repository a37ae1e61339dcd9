import { once } from 'node:events';
import { chmodSync } from 'node:fs';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { createServer } from 'node:tls';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { RateLimit } from 'nestjs-resilience-starter';
import pg from 'pg';
import { RedisClients } from '../../libs/resilience/src/stores/redis/redis-clients.js';
import { redis, sql } from '../faults/stores.mjs';
import { bootJobs, tempFolder, Work } from '../jobs/harness.js';
import { bootApp } from '../support/boot.js';
import { scrapeMetrics } from '../support/metrics.js';
import { afterTest } from '../support/cleanup.js';
import { probe } from '../support/health.js';
import { describeWith } from '../support/needs.js';
import { eventually, freePort, startPgbouncer, startPostgres, startRedis, startSentinel } from '../support/servers.mjs';
import { expectToRunAJob, privateCertificate, whyNotReady } from './harness.js';

class Sms {
  @RateLimit({ limit: 2, period: '1d', maxWait: 0, shared: true })
  async send() {}
}

async function expectToShareALimit(url, sharedLimitsConnection?) {
  const app = await bootApp({
    config: { sharedLimits: { url } },
    options: { sharedLimitsConnection },
    providers: [Sms],
  });
  await eventually(async () =>
    expect((await scrapeMetrics(app.url)).value('resilience_shared_limits_store_up')).toBe(1),
  );
  await app.app.get(Sms).send();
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

  it('works whatever parsers the app has given pg for its own queries', async () => {
    const { JSONB, BOOL, INT4, INT8, FLOAT8 } = pg.types.builtins;
    for (const type of [JSONB, BOOL, INT4, INT8, FLOAT8]) {
      const usual = pg.types.getTypeParser(type);
      pg.types.setTypeParser(type, type === INT8 ? BigInt : String);
      afterTest(() => pg.types.setTypeParser(type, usual));
    }

    await expectToRunAJob(server.url, { types: pg.types });
    await expectToShareALimit(server.url);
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

  it('fail readiness where it wants TLS that the URL lacks, and run once the URL has it', async () => {
    const { certFile, keyFile } = privateCertificate();
    const settings = { client_tls_sslmode: 'require', client_tls_cert_file: certFile, client_tls_key_file: keyFile };
    const pooler = await startPgbouncer(server.url, { settings });
    const { url } = await bootJobs({ url: pooler.url });

    await eventually(async () => expect(await whyNotReady(url)).toContain('SSL required'));
    await expectToRunAJob(
      `${pooler.url.replace('127.0.0.1', 'localhost')}?sslmode=verify-full&sslrootcert=${certFile}`,
    );
  });

  it('stay ready while the server behind it is down', async () => {
    const absent = server.url.replace(String(server.port), String(await freePort()));
    const pooler = await startPgbouncer(absent, { settings: { client_login_timeout: 1 } });
    const { url, logs } = await bootJobs({ url: pooler.url });

    await eventually(() => logs.some((line) => line.includes('is unavailable')));
    expect((await probe(url)).code).toBe(200);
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
    ['a user who may run no script', 'right-secret', '+@all -@scripting', 'lacks the right +eval'],
    ['a user who may do nothing dangerous', 'right-secret', '+@all -@dangerous', '+info'],
    ['a user who may not wait for jobs', 'right-secret', '+@all -@blocking', '+bzpopmin'],
    ['a user who may use no stream', 'right-secret', '+@all -@stream', '+xadd +xtrim'],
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

  it('with the rights that the manual gives runs jobs', async () => {
    const user = await newUser('secret', 'resetkeys ~bull:* +@all -@dangerous +info');

    await expectToRunAJob(urlFor(`${user}:secret`));
  });

  it('with rediss:// speaks only TLS to Sentinel and to the primary that it names', async () => {
    const { cert, certFile, keyFile } = privateCertificate();
    const tls = { 'tls-cert-file': certFile, 'tls-key-file': keyFile, 'tls-ca-cert-file': certFile };
    const onlyTls = (port) => ({
      ...tls,
      port: 0,
      'tls-port': port,
      'tls-auth-clients': 'no',
      'tls-replication': 'yes',
    });
    const [primaryPort, sentinelPort] = [await freePort(), await freePort()];
    const primary = await startRedis({ port: primaryPort, settings: onlyTls(primaryPort) });
    await startSentinel('jobs', primary, { settings: onlyTls(sentinelPort), ready: /\+monitor/ });
    const sentinel = { name: 'jobs', sentinels: [{ host: '127.0.0.1', port: sentinelPort }] };

    const untrusting = await bootJobs({ url: 'rediss://localhost' }, { options: { jobConnection: sentinel } });
    await eventually(async () => expect(await whyNotReady(untrusting.url)).toMatch(/self.signed certificate/));
    await expectToRunAJob('rediss://localhost', { ...sentinel, tls: { ca: cert } });
    await expectToShareALimit('rediss://localhost', { ...sentinel, tls: { ca: cert } });
  });

  it('may be closed during a TLS handshake that then fails', async () => {
    const { certFile, keyFile } = privateCertificate();
    const port = await freePort();
    const tls = { 'tls-cert-file': certFile, 'tls-key-file': keyFile, 'tls-ca-cert-file': certFile };
    await startRedis({ port, settings: { ...tls, port: 0, 'tls-port': port, 'tls-auth-clients': 'no' } });
    const redis: any = new RedisClients({ url: `rediss://127.0.0.1:${port}` });
    const connecting = redis.connect().catch((error) => error);
    const stream = () => [...redis.clients][0]?.stream;
    while (!stream()) await new Promise((resolve) => process.nextTick(resolve));
    await once(stream(), 'connect');

    redis.close();
    // The certificate and the server's alert then arrive together, which makes two errors.
    setImmediate(() => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 80));
    expect(await connecting).toHaveProperty('message');
    await sleep(50);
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
