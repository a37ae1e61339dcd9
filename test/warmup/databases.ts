import { afterAll, beforeAll } from '@jest/globals';
import mysql from 'mysql2/promise';
import pg from 'pg';
import { startMariadb, startPostgres } from '../support/servers.mjs';

export const PASSWORD = 'tenant-s3cret';

const DIALECTS = {
  postgres: {
    start: startPostgres,
    async connect(url) {
      const client = new pg.Client(url);
      await client.connect();
      return { rows: async (sql) => (await client.query(sql)).rows, end: () => client.end() };
    },
    createUser: (user) => `CREATE USER ${user} SUPERUSER PASSWORD '${PASSWORD}'`,
    setPassword: (user, password) => `ALTER USER ${user} PASSWORD '${password}'`,
    limit: (user, count) => `ALTER USER ${user} NOSUPERUSER CONNECTION LIMIT ${count}`,
    sessions: (user) =>
      `SELECT pid AS id, wait_event IN ('PgSleep', 'advisory') AS asleep FROM pg_stat_activity WHERE usename = '${user}' ORDER BY 1`,
    kill: (id) => `SELECT pg_terminate_backend(${id})`,
    sleep: (seconds) => `SELECT pg_sleep(${seconds})`,
    gate: {
      close: 'SELECT pg_advisory_lock(1)',
      open: 'SELECT pg_advisory_unlock(1)',
      pass: 'SELECT pg_advisory_xact_lock_shared(1)',
    },
  },
  mariadb: {
    start: startMariadb,
    async connect(url) {
      const connection = await mysql.createConnection(url);
      return { rows: async (sql) => (await connection.query(sql))[0], end: () => connection.end() };
    },
    createUser: (user) => `GRANT ALL ON app.* TO ${user} IDENTIFIED BY '${PASSWORD}'`,
    setPassword: (user, password) => `ALTER USER ${user} IDENTIFIED BY '${password}'`,
    limit: (user, count) => `ALTER USER ${user} WITH MAX_USER_CONNECTIONS ${count}`,
    sessions: (user) =>
      `SELECT id, state IN ('User sleep', 'User lock') AS asleep FROM information_schema.processlist WHERE user = '${user}' ORDER BY 1`,
    kill: (id) => `KILL ${id}`,
    sleep: (seconds) => `SELECT SLEEP(${seconds})`,
    gate: {
      close: "SELECT GET_LOCK('gate', 60)",
      open: "SELECT RELEASE_LOCK('gate')",
      pass: "SELECT GET_LOCK('gate', 60), RELEASE_LOCK('gate')",
    },
  },
};

/** Starts a server for this `describe`. Each `account()` is a new user, whose connections the server counts. */
export function useDatabase(kind: keyof typeof DIALECTS) {
  const dialect = DIALECTS[kind];
  let server;
  let admin;
  let users = 0;
  beforeAll(async () => {
    server = await dialect.start();
    admin = await dialect.connect(server.url);
  });
  afterAll(async () => {
    await admin.end();
    await server.close();
  });

  async function account() {
    const user = `tenant${++users}`;
    await admin.rows(dialect.createUser(user));
    const sessions = () => admin.rows(dialect.sessions(user));
    return {
      url: Object.assign(new URL(server.url), { username: user, password: PASSWORD }).href,
      connections: async () => (await sessions()).map(({ id }) => id),
      sleepers: async () => (await sessions()).filter(({ asleep }) => asleep).map(({ id }) => id),
      setPassword: (password) => admin.rows(dialect.setPassword(user, password)),
      limit: (count) => admin.rows(dialect.limit(user, count)),
    };
  }

  /** `query` sleeps until `open()`. */
  async function closeGate() {
    await admin.rows(dialect.gate.close);
    return { query: dialect.gate.pass, open: () => admin.rows(dialect.gate.open) };
  }
  return {
    account,
    closeGate,
    rows: (sql) => admin.rows(sql),
    sleep: dialect.sleep,
    kill: (id) => admin.rows(dialect.kill(id)),
  };
}
