import { describe, expect, it } from '@jest/globals';
import { inEmptyFolder, load } from '../../../../test/support/config-files.js';
import { resolvePlaceholders } from './placeholders.js';

inEmptyFolder();

describe('a placeholder', () => {
  const values: Record<string, unknown> = { a: 'x', empty: '', zero: 0, 'x.b': 'y' };

  it.each([
    ['${a}-${ a }', 'x-x'],
    ['${unset:http://h:1/{id}}', 'http://h:1/{id}'],
    ['${unset:}', ''],
    ['${empty:default}', ''],
    ['${zero:1}', '0'],
    ['${unset:${other:${a}}}', 'x'],
    ['${a:${unset}}', 'x'],
    ['${${a}.b}', 'y'],
    ['\\${a} $a {a}', '${a} $a {a}'],
  ])('%s gives %j', (text, value) => {
    expect(resolvePlaceholders(text, (key) => values[key])).toEqual(value);
  });
});

describe('lookup', () => {
  it('reads any key of the files in any spelling, with its own placeholders resolved', () => {
    const { lookup } = load('app:\n  sms.maxSize: ${SIZE:3}\n  label: up to ${app.sms.max_size}\n  blank:');
    expect(lookup('app.sms.max-size')).toBe('3');
    expect(lookup('app.label')).toBe('up to 3');
    expect(['app.blank', 'app.other', 'constructor', 'toString'].map(lookup)).toEqual(Array(4).fill(undefined));
  });

  it.each(['app.maxSize', 'APP_MAX_SIZE', 'APP_MAXSIZE'])('reads the variable %s first', (name) => {
    expect(load('app.max-size: 1', { [name]: '2' }).lookup('app.maxSize')).toBe('2');
  });

  it('does not take a key for its own variable', () => {
    const { lookup } = load('port: ${PORT:80}\nHOST: ${HOST:here}\nurl: ${HOST}:${port}');
    expect(lookup('url')).toBe('here:80');
  });

  it("takes a variable's value as it is", () => {
    expect(load('a: ${PASSWORD}', { PASSWORD: 'p${x}${' }).lookup('a')).toBe('p${x}${');
  });
});
