// Writes application.schema.json and docs/settings.md from the library's schema.
// With --check it writes nothing, and fails when either is stale. Build the library first.
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { format, resolveConfig } from 'prettier';
import { resilienceSchema } from '../dist/esm/config/resilience.schema.js';
import { kebabCase } from '../dist/esm/config/spelling.js';
import { errorMatcher } from '../dist/esm/core/failure/error-filter.js';
import { formatDuration } from '../dist/esm/core/time/duration.js';

const isDuration = ({ rule }) => rule.read('1s') === 1000;
const isList = ({ rule }) => rule.each !== undefined;
const keysOf = (section) => [...section.keys.values()].map(({ key, node }) => [kebabCase(key), node]);

function defaultOf(setting) {
  if (isList(setting)) return undefined;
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

// A rule is a function, so its JSON type is found by asking it.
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

/** A policy's section, whose instances take its own keys. */
function isPolicy(section) {
  const item = section.keys?.get('instances')?.node.item;
  return item !== undefined && [...item.keys.keys()].every((name) => section.keys.has(name));
}

const isAlias = ({ description }) => /^The same as `[\w-]+`\.$/.test(description);

function rowsOf(section, above = '') {
  const keys = keysOf(section);
  const aliasesOf = (key) => keys.filter(([, node]) => isAlias(node) && kebabCase(node.rule.means) === key);
  return keys.flatMap(([key, node]) => {
    const path = above + key;
    const isCommonToPolicies = isPolicy(section) && ['enabled', 'instances'].includes(key);
    if (isCommonToPolicies || isAlias(node)) return [];
    if (node.kind === 'setting') return [rowOf([path, ...aliasesOf(key).map(([alias]) => alias)], node)];
    if (node.kind === 'section') return [[`\`${path}\``, '', '', node.description], ...rowsOf(node, `${path}.`)];
    return rowsOf(node.item, `${path}.<name>.`);
  });
}

function rowOf(spellings, setting) {
  const value = defaultOf(setting);
  const shown = setting.required ? 'required' : value === undefined ? '' : `\`${value}\``;
  const fallback = setting.fallback ? ` Falls back on \`${setting.fallback}\`.` : '';
  return [spellings.map((key) => `\`${key}\``).join(', '), typeOf(setting), shown, setting.description + fallback];
}

const SHORT_FORMS = [
  [/ such as 100ms| that is not empty|^an? |^one of /g, ''],
  ['true or false', 'boolean'],
  ['whole number', 'integer'],
  [/, (\d+) or more/, ' ≥$1'],
  [/ from (\S+) to (\S+)/, ' $1–$2'],
  [' above 0', ' >0'],
];

function typeOf(setting) {
  if (setting.rule.each === errorMatcher) return '[errors](configuration.md#error-lists)';
  const expected = setting.rule.expected.replace(/,? such as 500ms.*?(?=, or false$|$)/, '');
  return SHORT_FORMS.reduce((text, [long, short]) => text.replace(long, short), expected);
}

function tableOf(rows) {
  return [
    '| Key | Type | Default | Meaning |',
    '| - | - | - | - |',
    ...rows.map((row) => `| ${row.join(' | ')} |`),
  ].join('\n');
}

function referenceOf(root) {
  const settings = keysOf(root).filter(([, { kind }]) => kind === 'setting');
  const sections = keysOf(root).filter(([, { kind }]) => kind !== 'setting');
  return [
    '# Settings',
    '<!-- Generated from libs/resilience/src/config/resilience.schema.ts by `npm run generate`. -->',
    'Every key under `resilience`. [Configuration](configuration.md) covers files, variables and how to write a value.',
    "Each policy's section also has `enabled` (false turns the policy off in the whole app) and `instances.<name>`,\n" +
      'which takes its other keys for one name, and wins over the section and the decorator.',
    tableOf(settings.map(([key, node]) => rowOf([key], node))),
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
