import { appendFileSync, existsSync, mkdirSync, readFileSync } from 'node:fs';
import { dirname } from 'node:path';

export interface Delivery {
  to: string;
  text: string;
  key?: string | undefined;
}

/** The delivered texts, a line of JSON each, so that the phones keep them through a restart. */
export class Journal {
  constructor(private readonly file: string) {}

  read(): Delivery[] {
    if (!existsSync(this.file)) return [];
    return readFileSync(this.file, 'utf8').split('\n').flatMap(parseLine);
  }

  append(delivery: Delivery): void {
    mkdirSync(dirname(this.file), { recursive: true, mode: 0o700 });
    // The line break comes first, so that a line that a crash cut short spoils no other.
    appendFileSync(this.file, `\n${JSON.stringify(delivery)}`);
  }
}

function parseLine(line: string): Delivery[] {
  try {
    return [JSON.parse(line) as Delivery];
  } catch {
    return [];
  }
}
