import { clearTimeout, setTimeout } from 'node:timers';
import { inspect } from 'node:util';
import { causes, propertyOf } from '../core/failure/causes.js';
import { readOptions } from '../core/options/read-options.js';
import { positiveDuration, text } from '../core/options/rules.js';
import { InjectedFaultError } from '../core/policies/chaos/faults.js';
import { type Duration, formatDuration } from '../core/time/duration.js';
import { RehearsedRun } from './rehearsed-run.js';

export interface RehearseOptions {
  /** Runs the body once, with this fault. A failure's message gives the text. */
  only?: string | undefined;
  /** A run with a fault counts as hung after this long. Default: 10 s. */
  timeout?: Duration | undefined;
}

export interface RehearsalResult {
  /** How often the body ran: twice with no fault, and once for each fault. */
  readonly runs: number;
}

type Scenario = () => unknown;

const RULES = { only: text, timeout: positiveDuration };
const START_AFRESH = 'Make its app, its fakes and its data inside the body, and await all that it starts.';

/**
 * Runs a test's body as it is, and then once for each fault at each guarded call, step and POST that it reached: a
 * refusal, an error and a lost reply, and in a job a crash before and after. Throws the body's first failure.
 */
export async function rehearse(scenario: () => unknown, options: RehearseOptions = {}): Promise<RehearsalResult> {
  if (typeof scenario !== 'function') throw new TypeError("rehearse takes a test's body, as a function.");
  const { only, timeout = 10_000 } = readOptions('rehearse', RULES, options);

  const faults = only === undefined ? await findFaults(scenario) : [only];
  for (const fault of faults) {
    const reached = await runWithFault(scenario, fault, timeout);
    if (!reached.has(fault)) throw notReached(fault, only === undefined ? undefined : reached);
  }
  return { runs: only === undefined ? faults.length + 2 : 1 };
}

/** The second run shows that the body starts afresh. If it did not, a fault would be blamed for that. */
async function findFaults(scenario: Scenario): Promise<string[]> {
  const first = await runWithoutFault(scenario);
  if (first.size === 0) {
    throw new Error('The body reached no guarded call, so nothing was rehearsed. Is the guarded class itself faked?');
  }

  const second = await runWithoutFault(scenario).catch((cause: unknown) => {
    throw new Error(`When run again with no fault, the body failed: ${messageOf(cause)}\n\n${START_AFRESH}`, { cause });
  });
  const difference = [...first, ...second].find((fault) => first.has(fault) !== second.has(fault));
  if (difference === undefined) return [...first];

  const where = `only the ${first.has(difference) ? 'first' : 'second'} run could have had ${difference}`;
  throw new Error(`When run again with no fault, the body took another path: ${where}. ${START_AFRESH}`);
}

async function runWithoutFault(scenario: Scenario): Promise<Set<string>> {
  const run = new RehearsedRun(undefined);
  await run.start(scenario).finally(() => run.end());
  return run.reached;
}

async function runWithFault(scenario: Scenario, fault: string, timeoutMs: number): Promise<Set<string>> {
  const run = new RehearsedRun(fault);
  let timer: NodeJS.Timeout | undefined;
  const hung = new Promise((_, reject) => {
    timer = setTimeout(() => reject(new Error(`the body did not end within ${formatDuration(timeoutMs)}.`)), timeoutMs);
  });
  try {
    await Promise.race([run.start(scenario), hung]);
    return run.reached;
  } catch (error) {
    throw run.reached.has(fault) ? failureWith(fault, error) : failureBefore(fault, error);
  } finally {
    clearTimeout(timer);
    run.end();
  }
}

function failureWith(fault: string, cause: unknown): Error {
  const lines = [`with ${fault}: ${messageOf(cause)}`, ''];
  if (causes(cause).some((link) => link instanceof InjectedFaultError)) {
    lines.push('The injected error reached the body. If a caller may get it, catch it there, and check what was done.');
  }
  lines.push(`To replay it: rehearse(scenario, { only: ${inspect(fault)} })`);
  return new Error(lines.join('\n'), { cause });
}

function failureBefore(fault: string, cause: unknown): Error {
  return new Error(`The body failed with no fault, before it could have ${fault}: ${messageOf(cause)}`, { cause });
}

/** `reached` is given for a fault that the user named, which may be misspelt. */
function notReached(fault: string, reached: Set<string> | undefined): Error {
  if (!reached) return new Error(`The body took another path, and never came to ${fault}. ${START_AFRESH}`);
  return new Error([`The body never came to ${fault}. It can have:`, ...reached].join('\n  '));
}

function messageOf(error: unknown): string {
  const message = propertyOf(error, 'message');
  return typeof message === 'string' ? message : inspect(error);
}
