import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { beforeAll, describe, expect, it } from '@jest/globals';
import { brokenPromises } from '../../scripts/release/broken-promises.mjs';

// Each case is one export: its released declaration, today's, and what the check says. `$` stands for its name.
const BREAKING = [
  ['a removed export', 'function $(): void', 'function other$(): void', ' is no longer exported'],
  ['a class turned into a type', 'class $ {}', 'interface $ {}', ' is now only a type'],
  ['a removed method', 'class $ { reset(): void }', 'class $ {}', '.reset is gone'],
  ['a method made private', 'class $ { reset(): void }', 'class $ { private reset }', '.reset is gone'],
  ['a removed static', 'class $ { static of(): void }', 'class $ {}', '.of is gone'],
  ['a hidden constructor', 'class $ {}', 'class $ { private constructor() }', ' can no longer be called'],
  ['a removed option', 'interface $ { a?: 1; b?: 1 }', 'interface $ { a?: 1 }', '.b is gone'],
  ['a removed choice', 'type $ = "open" | "closed"', 'type $ = "open"', ' can no longer be "closed"'],
  ['a removed parameter', 'function $(a?: 1): void', 'function $(): void', '(a) is gone'],
  ['a new required parameter', 'function $(a: 1): void', 'function $(a: 1, b: 1): void', '() now needs 2 arguments'],
  [
    'a narrowed parameter',
    'function $(delay: number | string): void',
    'function $(delay: number): void',
    '(delay) can no longer be string',
  ],
  [
    'a narrowed option, deep down',
    'function $(o?: { all: Record<string, { on: string }[]> }): void',
    'function $(o?: { all: Record<string, { on: "yes" }[]> }): void',
    '(o).all.<name>.on was string, and is now "yes"',
  ],
  [
    'an option made required',
    'function $(o: { a?: 1 }): void',
    'function $(o: { a: 1 }): void',
    '(o).a is now required',
  ],
  [
    'a new required option',
    'function $(o: { a: 1 }): void',
    'function $(o: { a: 1; b: 1 }): void',
    '(o).b is new, and required',
  ],
  [
    'a new abstract method',
    'abstract class $ {}',
    'abstract class $ { abstract a(): void }',
    '.a is new, and required',
  ],
  [
    'a result that may be missing',
    'function $(): Promise<{ id: string }>',
    'function $(): Promise<{ id?: string }>',
    '().id may now be undefined',
  ],
  [
    'a callback that is given less',
    'function $<T>(work: (context: { attempt: 1 }) => T): T',
    'function $<T>(work: (context: {}) => T): T',
    '(work)(context).attempt is gone',
  ],
  [
    'a narrowed type parameter',
    'function $<K extends "a" | "b">(kind: K): void',
    'function $<K extends "a">(kind: K): void',
    '(kind) can no longer be "b"',
  ],
];

const HARMLESS = [
  ['a new option', 'function $(o: { a?: 1 }): void', 'function $(o: { a?: 1; b?: 1 }, c?: 1): void'],
  ['a wider parameter', 'function $(a: number): void', 'function $(a: number | string): void'],
  ['a new overload', 'function $(a: 1): 1', 'function $(a: 2): 2; export declare function $(a: 1): 1'],
  ['a new field in a result', 'function $(): { a: 1 }', 'function $(): { a: 1; b: 1 }'],
  [
    'other private members',
    'class $ { private a; join(other: $): $ }',
    'class $ { #private; join(other: $): $; b: 1 }',
  ],
  [
    'a new kind of event',
    'function $(listener: (event: { type: "a" } | { type: "b" }) => void): void',
    'function $(listener: (event: { type: "a" } | { type: "b" } | { type: "c" }) => void): void',
  ],
  ['a member moved to a base', 'class $ { a: 1 }', 'class $ extends Base$ {} declare class Base$ { a: 1 }'],
];

const RELEASED_REPORT = `
## Config keys

resilience.kept
resilience.removed

## Metrics

kept{name} gauge
removed{name} gauge
retyped{name} gauge
unlabelled{name,state} gauge
`;

const CURRENT_REPORT = `
## Config keys

resilience.added
resilience.kept

## Metrics

added{name} gauge
kept{name} gauge
retyped{name} counter
unlabelled{name} gauge
`;

const nameOf = (title: string) => title.replaceAll(/\W+/g, '_');

function writePackage(side: 1 | 2, entries: string[], report: string) {
  const folder = mkdtempSync(join(tmpdir(), 'resilience-api-'));
  const exports = Object.fromEntries(entries.map((entry) => [entry, { import: './index.js' }]));
  const declarations = [...BREAKING, ...HARMLESS].map(
    (row) => `export declare ${row[side]!.replaceAll('$', nameOf(row[0]!))};`,
  );
  writeFileSync(join(folder, 'package.json'), JSON.stringify({ type: 'module', exports }));
  writeFileSync(join(folder, 'index.d.ts'), declarations.join('\n'));
  writeFileSync(join(folder, 'api-report.txt'), report);
  return folder;
}

describe('the check of a release’s API', () => {
  let broken: string[];
  const about = (subject: string) => broken.filter((sentence) => sentence.includes(subject));

  beforeAll(() => {
    const released = writePackage(1, ['.', './jobs'], RELEASED_REPORT);
    const current = writePackage(2, ['.'], CURRENT_REPORT);
    broken = brokenPromises(released, current);
    for (const folder of [released, current]) rmSync(folder, { recursive: true });
  });

  it.each(BREAKING)('refuses %s', (title, _released, _current, problem) => {
    expect(about(nameOf(title))).toContain(`In ".", ${nameOf(title)}${problem}.`);
  });

  it.each(HARMLESS)('allows %s', (title) => {
    expect(about(nameOf(title))).toEqual([]);
  });

  it('refuses a removed entry point', () => {
    expect(about('entry point')).toEqual(['The entry point "./jobs" is gone.']);
  });

  it('refuses a removed config key, and allows a new one', () => {
    expect(about('config key')).toEqual(['The config key resilience.removed is gone.']);
  });

  it('refuses a metric that is gone, has another type or has lost a label, and allows a new one', () => {
    expect(about('The metric')).toEqual([
      'The metric removed is gone.',
      'The metric retyped was a gauge, and is now a counter.',
      'The metric unlabelled has lost its label state.',
    ]);
  });
});
