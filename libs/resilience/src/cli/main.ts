#!/usr/bin/env node
import { runCommand } from './command.js';

// No top-level await, which the CommonJS build cannot have.
void runCommand(process.argv.slice(2), process.env).then(({ exitCode, stdout, stderr }) => {
  if (stdout) console.log(stdout);
  if (stderr) console.error(stderr);
  process.exitCode = exitCode;
});
