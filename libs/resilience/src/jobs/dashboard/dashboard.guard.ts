import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { describeError } from '../../core/failure/describe-error.js';
import type { ResilienceModuleOptions } from '../../nest/module-options.js';
import type { JobsSettings } from '../jobs-settings.js';
import { logger } from '../logger.js';
import { Refusal } from './dashboard-api.js';

const LOOPBACK_ADDRESS = /^(::1|(::ffff:)?127\.[\d.]+)$/;
const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;
const PROXY_HEADER = /^(forwarded|via|x-real-ip|x-forwarded-.*)$/;

type Authorize = NonNullable<ResilienceModuleOptions['authorize']>;

/** Resolves with who is asking, or throws a `Refusal`. */
type Guard = (request: IncomingMessage) => Promise<string>;

/** A request must pass every check that is configured. */
export function dashboardGuard(
  { access, username, password }: JobsSettings['dashboard'],
  authorize?: Authorize,
): Guard {
  const hasHalfItsCredentials = Boolean(username) !== Boolean(password);
  const hasNoCheck = !access && !password && !authorize;
  if (hasHalfItsCredentials || hasNoCheck) {
    const ways = 'credentials (both username and password), an authorize function in forRoot, or access: local';
    throw new Error(`resilience.jobs.dashboard would be open to anyone. It needs ${ways}.`);
  }

  return async (request) => {
    if (isFromAnotherSite(request)) throw new Refusal(403, 'Requests from another site are refused.');
    if (access && !isLocal(request)) throw new Refusal(403, 'Only direct requests from this machine are served.');
    if (password && !isSignedIn(request, `${username}:${password}`)) throw new Refusal(401, 'Sign in first.');
    const name = authorize && (await authorizedName(authorize, request));
    return name ?? username ?? `the dashboard at ${request.socket.remoteAddress}`;
  };
}

async function authorizedName(authorize: Authorize, request: IncomingMessage): Promise<string | undefined> {
  try {
    const answer = await authorize(request);
    if (answer === true) return undefined;
    if (answer && typeof answer.by === 'string' && answer.by !== '') return answer.by;
  } catch (error) {
    logger.warn(`The dashboard refused a request because authorize threw: ${describeError(error)}`);
  }
  throw new Refusal(403, 'Not authorized.');
}

/** A browser sends its credentials along with any site's request, so only a link may come from elsewhere. */
function isFromAnotherSite({ method, headers }: IncomingMessage): boolean {
  if (method === 'GET' && headers['sec-fetch-mode'] === 'navigate') return false;
  if (headers['sec-fetch-site']) return headers['sec-fetch-site'] !== 'same-origin';
  // Over plain HTTP a browser leaves that header out.
  return headers.origin !== undefined && headers.origin.replace(/^https?:\/\//, '') !== headers.host;
}

/** A proxy on this machine connects from loopback too, and another site can point its own name at it. */
function isLocal({ socket, headers }: IncomingMessage): boolean {
  const isProxied = Object.keys(headers).some((name) => PROXY_HEADER.test(name));
  return !isProxied && LOOPBACK_ADDRESS.test(socket.remoteAddress ?? '') && LOOPBACK_HOST.test(headers.host ?? '');
}

/** Digests have one length, so the comparison takes the same time whatever was sent. */
function isSignedIn({ headers }: IncomingMessage, credentials: string): boolean {
  const encoded = /^Basic (.+)$/i.exec(headers.authorization ?? '')?.[1] ?? '';
  return timingSafeEqual(digest(Buffer.from(encoded, 'base64')), digest(credentials));
}

function digest(value: string | Buffer): Buffer {
  return createHash('sha256').update(value).digest();
}
