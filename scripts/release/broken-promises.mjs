import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import ts from 'typescript';
import { entryPoints } from './entry-points.mjs';
import { MADE_BY, TypeComparison } from './type-comparison.mjs';

/**
 * What the package in `released` offered and the one in `current` does not, a sentence for each.
 * Each folder holds a package.json, the declarations that it points to, and an api-report.txt.
 */
export function brokenPromises(released, current) {
  return [...lostExports(released, current), ...lostConfigKeys(released, current), ...lostMetrics(released, current)];
}

function lostExports(released, current) {
  const releasedEntries = entryPoints(released);
  const currentEntries = entryPoints(current);
  const files = [...Object.values(releasedEntries), ...Object.values(currentEntries)];
  const options = { module: ts.ModuleKind.NodeNext, lib: ['lib.es2023.d.ts'], types: ['node'], strict: true };
  const program = ts.createProgram(files, options);
  const checker = program.getTypeChecker();
  const comparison = new TypeComparison(program);

  function exportsOf(file) {
    const module = checker.getSymbolAtLocation(program.getSourceFile(file));
    const resolve = (symbol) => (symbol.flags & ts.SymbolFlags.Alias ? checker.getAliasedSymbol(symbol) : symbol);
    return new Map(checker.getExportsOfModule(module).map((symbol) => [symbol.name, resolve(symbol)]));
  }

  function lossesOf(symbol, successor) {
    if (!successor) return [{ path: '', problem: 'is no longer exported' }];
    if (!(symbol.flags & ts.SymbolFlags.Value)) {
      // Who makes this type's values shows only where a function or a class uses it, and it is judged there too.
      const types = [symbol, successor].map((one) => checker.getDeclaredTypeOfSymbol(one));
      return comparison.losses(...types, MADE_BY.unknown);
    }
    if (!(successor.flags & ts.SymbolFlags.Value)) return [{ path: '', problem: 'is now only a type' }];
    return comparison.losses(checker.getTypeOfSymbol(symbol), checker.getTypeOfSymbol(successor), MADE_BY.library);
  }

  return Object.entries(releasedEntries).flatMap(([entry, file]) => {
    if (!currentEntries[entry]) return [`The entry point "${entry}" is gone.`];
    const successors = exportsOf(currentEntries[entry]);
    return [...exportsOf(file)].flatMap(([name, symbol]) =>
      lossesOf(symbol, successors.get(name)).map(({ path, problem }) => `In "${entry}", ${name}${path} ${problem}.`),
    );
  });
}

function lostConfigKeys(released, current) {
  const keys = new Set(reportSection(current, 'Config keys'));
  const lost = reportSection(released, 'Config keys').filter((key) => !keys.has(key));
  return lost.map((key) => `The config key ${key} is gone.`);
}

function lostMetrics(released, current) {
  const metrics = metricsOf(current);
  return [...metricsOf(released)].flatMap(([name, { labels, type }]) => {
    const successor = metrics.get(name);
    if (!successor) return [`The metric ${name} is gone.`];
    if (successor.type !== type) return [`The metric ${name} was a ${type}, and is now a ${successor.type}.`];
    const lost = labels.filter((label) => !successor.labels.includes(label));
    return lost.map((label) => `The metric ${name} has lost its label ${label}.`);
  });
}

function metricsOf(folder) {
  const lines = reportSection(folder, 'Metrics').map((line) => /^(\w+)\{(.*)\} (\w+)$/.exec(line));
  return new Map(lines.map(([, name, labels, type]) => [name, { labels: labels.split(','), type }]));
}

function reportSection(folder, title) {
  const file = join(folder, 'api-report.txt');
  const sections = readFileSync(file, 'utf8').split(/^## /m);
  const section = sections.find((text) => text.startsWith(`${title}\n`));
  if (!section) throw new Error(`${file} has no section "${title}".`);
  return section.split('\n').slice(1).filter(Boolean);
}
