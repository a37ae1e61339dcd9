// Writes api-report.txt: all that users' programs may rely on. With --check, fails when that file is out of date.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Module } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { ResilienceModule } from 'nestjs-resilience-starter';
import { Registry } from 'prom-client';
import ts from 'typescript';

const REPORT = 'api-report.txt';
const ENTRIES = { './core': 'core/', '.': '', './jobs': 'jobs/', './testing': 'testing/' };

/** Each entry point's declarations, and then the unexported types that those lean on. */
function declarations() {
  const files = Object.values(ENTRIES).map((folder) => `dist/esm/${folder}index.d.ts`);
  const program = ts.createProgram(files, { module: ts.ModuleKind.NodeNext, types: ['node'] });
  const checker = program.getTypeChecker();
  const printer = ts.createPrinter({ removeComments: true });
  const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
  const printed = new Set();
  const referenced = new Set();

  function print(symbol) {
    if (printed.has(symbol)) return `${symbol.name} (as above)`;
    printed.add(symbol);
    const visit = (node) => {
      const target = ts.isIdentifier(node) && checker.getSymbolAtLocation(node);
      const [declaration] = (target && resolve(target).declarations) || [];
      const ours = declaration?.getSourceFile().fileName.includes('dist/esm/');
      if (ours && declaration.parent && ts.isSourceFile(declaration.parent)) referenced.add(resolve(target));
      ts.forEachChild(node, visit);
    };
    symbol.declarations.forEach(visit);
    return symbol.declarations
      .map((node) => printer.printNode(ts.EmitHint.Unspecified, node, node.getSourceFile()))
      .join('\n')
      .replace(/^(export )?(declare )?/gm, '')
      .replace(/^ *private (?!constructor).*\n/gm, '');
  }

  const byName = (one, other) => one.name.localeCompare(other.name, 'en');
  const sections = Object.keys(ENTRIES).map((entry, at) => {
    const module = checker.getSymbolAtLocation(program.getSourceFile(files[at]));
    return [`Exports of ${entry}`, checker.getExportsOfModule(module).sort(byName).map(resolve).map(print)];
  });
  const leanedOn = [];
  for (const symbol of referenced) if (!printed.has(symbol)) leanedOn.push(print(symbol));
  return [...sections, ['Types that the exports use, not exported themselves', leanedOn.sort()]];
}

function configKeys() {
  const schema = JSON.parse(readFileSync('application.schema.json', 'utf8'));
  const definitions = schema.$defs ?? schema.definitions;
  function* keysOf(node, path) {
    if (typeof node !== 'object') return;
    if (node.$ref) yield* keysOf(definitions[node.$ref.split('/').at(-1)], path);
    for (const choice of [node.anyOf, node.oneOf, node.allOf].flat()) yield* keysOf(choice, path);
    yield* keysOf(node.additionalProperties, `${path}.<name>`);
    yield* keysOf(node.items, `${path}[]`);
    for (const [key, child] of Object.entries(node.properties ?? {})) {
      yield `${path}.${key}`;
      yield* keysOf(child, `${path}.${key}`);
    }
  }
  return [...new Set(keysOf(schema.properties.resilience, 'resilience'))].sort();
}

/** From an app with every feature on. */
async function metrics() {
  const registry = new Registry();
  const dataDir = mkdtempSync(join(tmpdir(), 'resilience-api-'));
  const config = {
    warmup: { enabled: true },
    loadShedding: { enabled: true },
    propagation: { enabled: true },
    jobs: { url: 'embedded', dataDir },
  };
  class AppModule {}
  Module({ imports: [ResilienceModule.forRoot({ registry, config })] })(AppModule);
  const app = await NestFactory.createApplicationContext(AppModule, { logger: ['error'] });
  const families = registry.getMetricsAsArray();
  await app.close();
  rmSync(dataDir, { recursive: true });
  return families
    .map(({ name, type, labelNames }) => `${name}{${['service', ...labelNames].join(',')}} ${type}`)
    .sort();
}

const sections = [...declarations(), ['Config keys', configKeys()], ['Metrics', await metrics()]];
const report = [
  'The public API, written by `npm run generate`. A line may be added; none that was released may go or narrow.',
  ...sections.map(([title, lines]) => `## ${title}\n\n${lines.join('\n')}`),
].join('\n\n');

if (!process.argv.includes('--check')) writeFileSync(REPORT, `${report}\n`);
else if (readFileSync(REPORT, 'utf8') !== `${report}\n`) {
  console.error(`The public API has changed. If you meant that, run \`npm run generate\` and commit ${REPORT}.`);
  process.exitCode = 1;
}
