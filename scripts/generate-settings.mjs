// Writes application.schema.json and docs/settings.md from the library's schema.
// With --check it writes nothing, and fails when either is stale. Build the library first.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { resilienceSchema } from '../dist/esm/config/resilience.schema.js';
import { kebabCase } from '../dist/esm/config/spelling.js';
import { formatDuration } from '../dist/esm/core/time/duration.js';

const isDuration = ({ rule }) => rule.read('1s') === 1000;
const isList = ({ rule }) => Array.isArray(rule.read([]));
const keysOf = (section) => [...section.keys.values()].map(({ key, node }) => [kebabCase(key), node]);

function defaultOf(setting) {
  if (setting.each) return undefined;
  const value = setting.default ?? setting.otherwise;
  return typeof value === 'number' && isDuration(setting) ? formatDuration(value) : value;
}

// The loader also takes any spelling of a key and any value as text, so the editor must not flag those.
function jsonSchemaOf(node) {
  const { kind, description } = node;
  if (kind === 'list') return { description, type: ['array', 'null'], items: jsonSchemaOf(node.item) };
  if (kind === 'instances') {
    // A key such as `sms.max-attempts` holds a value, not a section.
    const patternProperties = { '\\.': { anyOf: [jsonSchemaOf(node.item), { not: { type: 'object' } }] } };
    return { description, type: ['object', 'null'], patternProperties, additionalProperties: jsonSchemaOf(node.item) };
  }
  if (kind === 'setting') {
    const expected = isList(node) ? '' : ` Must be ${node.rule.expected}.`;
    return { description: description + expected, default: defaultOf(node), ...valueSchemaOf(node) };
  }
  const runTogether = keysOf(node).flatMap(([key]) => (key.includes('-') ? key.replaceAll('-', '') : []));
  return {
    description,
    type: ['object', 'null'],
    properties: Object.fromEntries(keysOf(node).map(([key, child]) => [key, jsonSchemaOf(child)])),
    patternProperties: { [['[A-Z_.]', ...runTogether.map((key) => `^${key}$`)].join('|')]: {} },
    additionalProperties: false,
  };
}

// A rule is a function, so its JSON type is found by asking it.
/** Text that matches the pattern, or that holds a placeholder. */
function textLike(pattern) {
  return { type: 'string', pattern: `\\$\\{|^\\s*(${pattern})\\s*$` };
}

function inAnySpelling(word) {
  const inAnyCase = (letter) => `[${letter.toLowerCase()}${letter.toUpperCase()}]`;
  return String(word).replaceAll(/[-_]/g, '[-_]?').replaceAll(/[a-z]/gi, inAnyCase);
}

function schemasOfWords(words) {
  return [{ enum: words }, textLike(words.map(inAnySpelling).join('|'))];
}

function valueSchemaOf(setting) {
  const { rule } = setting;
  if (isList(setting)) return { type: ['array', 'string', 'number', 'null'], items: { type: ['string', 'number'] } };
  if (rule.words) return { anyOf: schemasOfWords(rule.words) };
  if (rule.read(true) === true) return { anyOf: schemasOfWords([true, false]) };

  const takesFalse = rule.read(false) === false;
  if (isDuration(setting) || rule.read(1) !== undefined) {
    const asText = isDuration(setting) ? '[0-9.]+ ?([mM]?[sS]|[mhdMHD%])?|[Pp][0-9.DTHMSdthms]+' : '[0-9.]+';
    const off = takesFalse ? schemasOfWords([false]) : [];
    return { anyOf: [{ type: 'number', minimum: 0 }, textLike(asText), ...off] };
  }

  const types = ['string'];
  if (rule.read('1')) types.push('number');
  if (takesFalse) types.push('boolean');
  return { type: types };
}

function rowsOf(section, above = '') {
  return keysOf(section).flatMap(([key, node]) => {
    const path = above + key;
    if (node.kind === 'setting') return [rowOf(path, node)];
    if (node.kind === 'section') return [[path, 'a section', '', node.description], ...rowsOf(node, `${path}.`)];
    const repeatsSection = keysOf(node.item).every(([name]) => keysOf(section).some(([own]) => own === name));
    if (repeatsSection) return [[`${path}.<name>`, 'any key above but `enabled`', '', node.description]];
    return rowsOf(node.item, `${path}.<name>.`);
  });
}

function rowOf(path, setting) {
  const value = defaultOf(setting);
  const shown = setting.required ? 'required' : value === undefined ? '' : `\`${value}\``;
  const takes =
    isList(setting) && !setting.each
      ? '[errors](configuration.md#error-lists)'
      : setting.rule.expected.replace(/,? such as 500ms.*/, '').replace(' that is not empty', '');
  const fallback = setting.fallback ? ` Falls back on \`${setting.fallback}\`.` : '';
  return [path, takes, shown, setting.description + fallback];
}

function tableOf(rows) {
  const lines = rows.map(([key, ...cells]) => `| \`${key}\` | ${cells.join(' | ')} |`);
  return ['| Key | Takes | Default | Meaning |', '| - | - | - | - |', ...lines].join('\n');
}

function referenceOf(root) {
  const settings = keysOf(root).filter(([, { kind }]) => kind === 'setting');
  const sections = keysOf(root).filter(([, { kind }]) => kind !== 'setting');
  return [
    '# Settings',
    '<!-- Generated from libs/resilience/src/config/resilience.schema.ts by `npm run generate`. -->',
    'Every key under `resilience`. A duration is milliseconds, or text such as `500ms`, `2s`, `1m` or `PT5S`.\n' +
      '[Configuration](configuration.md) covers files, profiles, variables and placeholders.',
    tableOf(settings.map(([key, node]) => rowOf(key, node))),
    ...sections.flatMap(([key, node]) => [
      `## ${key}`,
      node.kind === 'list' ? `${node.description} A list; each entry has these keys.` : node.description,
      tableOf(rowsOf(node.item ?? node)),
    ]),
  ].join('\n\n');
}

const schema = {
  $schema: 'http://json-schema.org/draft-07/schema#',
  title: 'application.yaml',
  type: ['object', 'null'],
  properties: { resilience: jsonSchemaOf(resilienceSchema) },
};
const prettierOptions = { ...(await resolveConfig('docs/settings.md')), parser: 'markdown' };
const files = {
  'application.schema.json': `${JSON.stringify(schema, null, 2)}\n`,
  'docs/settings.md': await format(referenceOf(resilienceSchema), prettierOptions),
};

for (const [path, text] of Object.entries(files)) {
  if (!process.argv.includes('--check')) {
    writeFileSync(path, text);
  } else if (!existsSync(path) || readFileSync(path, 'utf8').replaceAll('\r\n', '\n') !== text) {
    console.error(`${path} is stale. Run: npm run generate`);
    process.exitCode = 1;
  }
}
