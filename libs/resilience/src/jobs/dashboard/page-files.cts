// CommonJS in both builds, since only that knows its own folder in both.
import * as fs from 'node:fs';
import * as path from 'node:path';

/** The text of each file of the page, by its name. */
export function readPageFiles(): Map<string, string> {
  const folder = path.join(__dirname, 'page');
  return new Map(fs.readdirSync(folder).map((name) => [name, fs.readFileSync(path.join(folder, name), 'utf8')]));
}
