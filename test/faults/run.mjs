// Runs the fault matrix, and prints it as a table.
// Usage: node test/faults/run.mjs [pattern]     The pattern chooses cells, as in "silent.*Redis".
import { runCell } from './cell.mjs';
import { FAULTS } from './faults.mjs';

const AT_ONCE = Number(process.env.FAULTS_AT_ONCE ?? 3);
const COLUMNS = ['PostgreSQL', 'PgBouncer', 'Redis', 'Embedded'];

const chosen = new RegExp(process.argv[2] ?? '', 'i');
const cells = FAULTS.flatMap((fault) => fault.on.map((store) => ({ fault, store, title: `${fault.name}: ${store}` })));
const waiting = cells.filter(({ title }) => chosen.test(title));
if (waiting.length === 0) throw new Error(`No cell is like ${chosen}`);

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

await Promise.all(Array.from({ length: AT_ONCE }, runWaitingCells));

const heading = ['Fault', ...COLUMNS];
const rows = FAULTS.map(rowOf).filter((row) => row.slice(1).some(Boolean));
console.log('\nFrom the end of the fault until a new job had succeeded:\n');
for (const row of [heading, heading.map(() => '---'), ...rows]) console.log(`| ${row.join(' | ')} |`);
