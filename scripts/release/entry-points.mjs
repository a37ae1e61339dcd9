import { readFileSync } from 'node:fs';
import { join } from 'node:path';

/** The declaration file of each entry point of the package in `folder`, such as `{ './core': '…/index.d.ts' }`. */
export function entryPoints(folder) {
  const { exports } = JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));
  const modules = Object.entries(exports).filter(([, target]) => target.import);
  const declarationOf = (target) => join(folder, target.import.replace(/\.js$/, '.d.ts'));
  return Object.fromEntries(modules.map(([entry, target]) => [entry, declarationOf(target)]));
}
