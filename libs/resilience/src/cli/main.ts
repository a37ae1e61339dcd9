#!/usr/bin/env node
import { Console } from 'node:console';
import { runCommand } from './command.js';

// The app that `check` loads may print, which would spoil the JSON, and may leave a timer or a socket open.
globalThis.console = new Console(process.stderr);

// No top-level await, which the CommonJS build cannot have.
void runCommand(process.argv.slice(2), process.env).then(async ({ exitCode, stdout, stderr }) => {
  await print(process.stdout, stdout);
  await print(process.stderr, stderr);
  process.exit(exitCode);
});

async function print(stream: NodeJS.WriteStream, text: string | undefined): Promise<void> {
  // A reader such as `head` may close the pipe early.
  if (text) await new Promise((resolve) => stream.on('error', resolve).write(`${text}\n`, resolve));
}
