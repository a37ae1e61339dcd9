import { createRequire } from 'node:module';
import { PrismaPg } from '@prisma/adapter-pg';
import { drizzle as drizzleOnMysql } from 'drizzle-orm/mysql2';
import { drizzle as drizzleOnPg } from 'drizzle-orm/node-postgres';
import knex from 'knex';
import { Kysely, MysqlDialect, PostgresDialect, sql } from 'kysely';
import mysql from 'mysql2';
import pg from 'pg';
import { DataSource } from 'typeorm';
import { warming } from '../support/health.js';

// Yugabyte's driver would create app.log in the working directory as it loads.
const require = createRequire(import.meta.url);
const { transports } = require('winston');
Object.defineProperty(transports, 'File', { value: transports.Console });
const yugabyte = require('@yugabytedb/pg');

// Each driver is set up as an app would do it, with room for ten connections of which it keeps five.
const pgPool = (url, driver: any = pg) => new driver.Pool({ connectionString: url, min: 5 });
const provided = (useValue) => [{ provide: 'db', useValue }];

const direct = (pool) => ({ providers: provided(pool), query: (text) => pool.query(text), end: () => pool.end() });

// Only Knex's own timeouts end a connection that it is opening.
function viaKnex(options) {
  const db = knex({ pool: { min: 5, createTimeoutMillis: 2000 }, ...options });
  return { providers: provided(db), query: (text) => db.raw(text), end: () => db.destroy() };
}

async function viaTypeOrm(options) {
  const db = await new DataSource(options).initialize();
  return { providers: provided(db), query: (text) => db.query(text), end: () => db.destroy() };
}

function viaDrizzle(db) {
  return { providers: provided(db), query: (text) => db.execute(text), end: () => db.$client.end() };
}

function viaKysely(Dialect, pool) {
  const db = new Kysely({ dialect: new Dialect({ pool }) });
  const providers = [...provided(db), warming('db', pool)];
  return { providers, query: (text) => sql.raw(text).execute(db), end: () => db.destroy() };
}

export const DRIVERS: Record<'postgres' | 'mariadb', Record<string, (url: string) => any>> = {
  postgres: {
    pg: (url) => direct(pgPool(url)),
    Yugabyte: (url) => direct(pgPool(url, yugabyte)),
    TypeORM: (url) => viaTypeOrm({ type: 'postgres', url, extra: { min: 5 } }),
    Knex: (url) => viaKnex({ client: 'pg', connection: url }),
    'Knex over a pg pool': (url) => {
      const connectionPool = pgPool(url);
      return { ...viaKnex({ client: 'pg', connectionPool, pool: undefined }), end: () => connectionPool.end() };
    },
    Drizzle: (url) => viaDrizzle(drizzleOnPg(pgPool(url))),
    Kysely: (url) => viaKysely(PostgresDialect, pgPool(url)),
    Prisma: async (url) => {
      const pool = pgPool(url);
      const adapter = await new PrismaPg(pool, { disposeExternalPool: true }).connect();
      const query = (text) => adapter.executeRaw({ sql: text, args: [], argTypes: [] });
      return { providers: [warming('db', pool)], query, end: () => adapter.dispose() };
    },
  },
  mariadb: {
    mysql2: (url) => {
      const pool = mysql.createPool(url);
      return { ...direct(pool.promise()), providers: provided(pool) };
    },
    'mysql2/promise': (url) => direct(mysql.createPool(url).promise()),
    TypeORM: (url) => viaTypeOrm({ type: 'mariadb', url }),
    Knex: (url) => viaKnex({ client: 'mysql2', connection: { uri: url, connectTimeout: 1900 } }),
    Drizzle: (url) => viaDrizzle(drizzleOnMysql(url)),
    Kysely: (url) => viaKysely(MysqlDialect, mysql.createPool(url)),
  },
};
