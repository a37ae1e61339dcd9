import type { PgQueryable } from 'bullmq';
import { bullmq } from '../bullmq.js';
import { addSearchIndexSql } from './sql-search.js';

interface Statement {
  readonly sql: string;
  readonly params: readonly unknown[];
}

const LEDGER_ENTRY = /^INSERT INTO migration /;
const ONLY_READS = /^SELECT COALESCE/;

/**
 * BullMQ's migrations as one script, which brings a schema of any version up to date and can be run again.
 * BullMQ exports no SQL, so this is what its `runMigrations` would send to an empty database, with two repairs.
 */
export async function migrationScript(schema: string): Promise<string> {
  const statements = await recordMigrations(schema);
  const script: string[] = [];
  for (const statement of statements) {
    if (ONLY_READS.test(statement.sql)) continue;
    if (LEDGER_ENTRY.test(statement.sql)) script.push(unlessApplied(script.pop()!, statement));
    else script.push(repaired(withValues(statement), schema));
  }
  script.splice(script.lastIndexOf('COMMIT'), 0, addSearchIndexSql(schema));
  return script.map((sql) => `${sql};\n`).join('\n');
}

async function recordMigrations(schema: string): Promise<Statement[]> {
  const statements: Statement[] = [];
  const recorder: PgQueryable = {
    async query(sql, params = []) {
      statements.push({ sql, params });
      return { rows: [] };
    },
  };
  await bullmq.runMigrations(recorder, schema, { skipVersionCheck: true });
  return statements;
}

function repaired(sql: string, schema: string): string {
  // Under a stricter default, a replica that has waited for the lock would not see what the first one made.
  if (sql === 'BEGIN') return 'BEGIN ISOLATION LEVEL READ COMMITTED';
  // Even with IF NOT EXISTS this takes the right to create schemas, which the owner of a prepared one may lack.
  if (sql.startsWith('CREATE SCHEMA')) return unlessFound(`pg_namespace WHERE nspname = '${schema}'`, `${sql};`);
  return sql;
}

function unlessApplied(migration: string, ledgerEntry: Statement): string {
  const [version] = ledgerEntry.params;
  const steps = `EXECUTE $migration$\n${migration}\n$migration$;\n${withValues(ledgerEntry)};`;
  return unlessFound(`migration WHERE version = ${Number(version)}`, steps);
}

function unlessFound(rows: string, steps: string): string {
  return `DO $step$ BEGIN IF NOT EXISTS (SELECT FROM ${rows}) THEN\n${steps}\nEND IF; END $step$`;
}

/** The values are BullMQ's numbers and names, and the schema's name, which it has checked. */
function withValues({ sql, params }: Statement): string {
  if (params.length === 0) return sql;
  return sql.replaceAll(/\$(\d+)/g, (_, position) => {
    const value = params[position - 1];
    return typeof value === 'number' ? String(value) : `'${String(value)}'`;
  });
}
