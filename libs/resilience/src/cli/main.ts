#!/usr/bin/env node
import { runCommand } from './command.js';

const { exitCode, stdout, stderr } = runCommand(process.argv.slice(2), process.env);
if (stdout) console.log(stdout);
if (stderr) console.error(stderr);
process.exitCode = exitCode;
