// The faults that chaos and `rehearse` inject. `classify` reads them as it reads the real ones.
import { releaseBody } from '../retry/release.js';

/** The log names an error's class, and so says that it was injected. */
export class InjectedFaultError extends Error {
  override readonly name = 'InjectedFaultError';

  constructor(what: string, method: string, shape: { code: string } | { status: number }) {
    super(`${what} was injected into ${method}.`);
    Object.assign(this, shape);
  }
}

/** Nothing was sent, and the caller can tell. */
export function refusal(method: string): Error {
  return new InjectedFaultError('A refused connection', method, { code: 'ECONNREFUSED' });
}

/** Nothing happened, but the caller cannot tell. */
export function serverError(method: string): Error {
  return new InjectedFaultError('A 503', method, { status: 503 });
}

/** Runs the work to its end, and fails as a dropped connection does, whatever the work answered. */
export async function loseReply(method: string, work: () => unknown): Promise<never> {
  try {
    releaseBody(await work());
  } catch (error) {
    releaseBody(error);
  }
  throw new InjectedFaultError('A lost reply', method, { code: 'ECONNRESET' });
}
