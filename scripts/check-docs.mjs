// Compiles the docs' TypeScript against the built package, loads their YAML, and follows their links.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { loadResilienceConfig } from 'nestjs-resilience-starter';
import { parseAllDocuments } from 'yaml';

const SCRATCH = 'reports/docs';
const pages = [
  'README.md',
  'CONTRIBUTING.md',
  'CHANGELOG.md',
  ...readdirSync('docs').map((file) => `docs/${file}`),
].filter((file) => file.endsWith('.md'));
const problems = [];
let snippets = 0;

function checkYaml(file, code) {
  const [error] = parseAllDocuments(code).flatMap(({ errors }) => errors);
  if (error) throw error;
  // A placeholder in capitals stands for the reader's own secret or address.
  const valueOf = (name) => (/DATABASE|JOBS/.test(name) ? 'postgres://db/app' : 'https://example.com');
  const unset = [...code.matchAll(/\$\{([A-Z_]+)\}/g)].map(([, name]) => [name, valueOf(name)]);
  loadResilienceConfig({ file, env: Object.fromEntries(unset) });
}

function anchorsOf(page) {
  const headings = [...readFileSync(page, 'utf8').matchAll(/^#+ (.*)$/gm)];
  return headings.map(([, title]) =>
    title
      .toLowerCase()
      .replace(/[^\w -]/g, '')
      .replaceAll(' ', '-'),
  );
}

rmSync(SCRATCH, { recursive: true, force: true });
mkdirSync(SCRATCH, { recursive: true });
for (const page of pages) {
  const text = readFileSync(page, 'utf8');
  for (const { 1: language, 2: code, index } of text.matchAll(/^```(ts|yaml)\n(.*?)^```$/gms)) {
    const line = text.slice(0, index).split('\n').length;
    const file = join(SCRATCH, `${page.replaceAll('/', '-')}-line-${line}.${language}`);
    writeFileSync(file, code);
    snippets++;
    try {
      if (language === 'yaml') checkYaml(file, code);
    } catch (error) {
      problems.push(`${page}:${line} ${error.message}`);
    }
  }
  for (const [link, path, anchor] of text.matchAll(/\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)/g)) {
    const target = path ? join(dirname(page), path) : page;
    if (!existsSync(target) || (anchor && !anchorsOf(target).includes(anchor))) {
      problems.push(`${page}: the link ${link.slice(1)} leads nowhere.`);
    }
  }
}

const compilerOptions = { paths: {}, noEmit: true, moduleDetection: 'force', rootDir: '../..' };
writeFileSync(
  join(SCRATCH, 'tsconfig.json'),
  JSON.stringify({ extends: '../../tsconfig.json', compilerOptions, include: ['*.ts'] }),
);
const tsc = spawnSync(process.execPath, ['node_modules/typescript/bin/tsc', '-p', SCRATCH], { encoding: 'utf8' });
if (tsc.status !== 0) problems.push(tsc.stdout + tsc.stderr);

console.log(problems.join('\n') || `${snippets} snippets and the links of ${pages.length} pages are sound.`);
process.exitCode = problems.length > 0 ? 1 : 0;
