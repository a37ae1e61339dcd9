// Runs the fault matrix and the payments, and prints a table of each.
// Usage: node test/faults/run.mjs [pattern]     The pattern chooses cells, as in "silent.*Redis" or "payments".
import { runCell } from './cell.mjs';
import { FAULTS } from './faults.mjs';
import { runPayments } from './payments.mjs';

const AT_ONCE = Number(process.env.FAULTS_AT_ONCE ?? 3);
const PAYMENTS = 500;
const COLUMNS = ['PostgreSQL', 'PgBouncer', 'Redis', 'Embedded'];

const chosen = new RegExp(process.argv[2] ?? '', 'i');
const cells = FAULTS.flatMap((fault) => fault.on.map((store) => ({ fault, store, title: `${fault.name}: ${store}` })));
const waiting = cells.filter(({ title }) => chosen.test(title));
const paying = COLUMNS.filter((store) => chosen.test(`payments: ${store}`));
if (waiting.length + paying.length === 0) throw new Error(`No cell is like ${chosen}`);

async function runWaitingCells() {
  for (let cell = waiting.shift(); cell; cell = waiting.shift()) {
    try {
      const { resumedMs, jobs } = await runCell(cell.fault, cell.store);
      cell.result = `${(resumedMs / 1000).toFixed(1)} s`;
      console.log(`ok    ${cell.title} (${jobs} jobs, resumed in ${cell.result})`);
    } catch (error) {
      cell.result = 'FAILED';
      console.log(`FAIL  ${cell.title}\n  ${error.message}`);
      process.exitCode = 1;
    }
  }
}

function rowOf(fault) {
  const columnOf = (store) => (store === 'Sentinel' ? 'Redis' : store);
  const resultIn = (column) => cells.find((cell) => cell.fault === fault && columnOf(cell.store) === column)?.result;
  return [fault.name, ...COLUMNS.map((column) => resultIn(column) ?? '')];
}

async function rowOfPayments(store) {
  try {
    const { kills, resolved, requeued } = await runPayments(store, PAYMENTS);
    return [store, kills, resolved, requeued];
  } catch (error) {
    console.log(`FAIL  payments: ${store}\n  ${error.message}`);
    process.exitCode = 1;
    return [store, 'FAILED', '', ''];
  }
}

function printTable(title, heading, rows) {
  if (rows.length === 0) return;
  console.log(`\n${title}\n`);
  for (const row of [heading, heading.map(() => '---'), ...rows]) console.log(`| ${row.join(' | ')} |`);
}

await Promise.all(Array.from({ length: AT_ONCE }, runWaitingCells));
const faultRows = FAULTS.map(rowOf).filter((row) => row.slice(1).some(Boolean));
printTable('From the end of the fault until a new job had succeeded:', ['Fault', ...COLUMNS], faultRows);

const paymentRows = [];
for (const store of paying) paymentRows.push(await rowOfPayments(store));
printTable(
  `${PAYMENTS} payments, each to be charged and booked once:`,
  ['Store', 'Kills', 'Uncertain, had happened', 'Uncertain, had not'],
  paymentRows,
);
