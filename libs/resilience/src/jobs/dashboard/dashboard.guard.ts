import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { JobsSettings } from '../jobs-settings.js';

const LOOPBACK_ADDRESS = /^(::1|(::ffff:)?127\.[\d.]+)$/;
const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;
const PROXY_HEADER = /^(forwarded|via|x-real-ip|x-forwarded-.*)$/;

export interface Refusal {
  readonly status: number;
  readonly message: string;
}

type Guard = (request: IncomingMessage) => Promise<Refusal | undefined>;

/** A request must pass every check that is configured. */
export function dashboardGuard(
  { access, username, password }: JobsSettings['dashboard'],
  authorize?: (request: IncomingMessage) => unknown,
): Guard {
  const hasHalfItsCredentials = Boolean(username) !== Boolean(password);
  const hasNoCheck = !access && !password && !authorize;
  if (hasHalfItsCredentials || hasNoCheck) {
    const ways = 'credentials (both username and password), an authorize function in forRoot, or access: local';
    throw new Error(`resilience.jobs.dashboard would be open to anyone. It needs ${ways}.`);
  }

  return async (request) => {
    if (isFromAnotherSite(request)) return forbidden('Requests from another site are refused.');
    if (access && !isLocal(request)) return forbidden('Only direct requests from this machine are served.');
    if (password && !isSignedIn(request, `${username}:${password}`)) return { status: 401, message: 'Sign in first.' };
    if (authorize && (await authorize(request)) !== true) return forbidden('Not authorized.');
    return undefined;
  };
}

function forbidden(message: string): Refusal {
  return { status: 403, message };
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
