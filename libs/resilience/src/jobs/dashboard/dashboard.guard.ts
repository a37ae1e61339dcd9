import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { ResilienceModuleOptions } from '../../nest/module-options.js';
import type { JobsSettings } from '../jobs-settings.js';

export interface Refusal {
  readonly status: number;
  readonly message: string;
}

export type DashboardGuard = (request: IncomingMessage) => Promise<Refusal | undefined>;

const LOOPBACK_ADDRESS = /^(::1|(::ffff:)?127\.[\d.]+)$/;
const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;
const PROXY_HEADER = /^(forwarded|via|x-real-ip|x-forwarded-.*)$/;

/** A request must pass every check that is configured, and at least one must be. */
export function dashboardGuard(
  { access, username, password }: JobsSettings['dashboard'],
  authorize: ResilienceModuleOptions['authorize'],
): DashboardGuard {
  if ((username === undefined) !== (password === undefined)) {
    throw new Error('resilience.jobs.dashboard needs both username and password, or neither.');
  }
  if (!access && !password && !authorize) {
    throw new Error(
      'resilience.jobs.dashboard would be open to anyone. Give it credentials (username and password), ' +
        'pass forRoot an authorize function, or set access: local.',
    );
  }
  const credentials = password === undefined ? undefined : digest(`${username}:${password}`);
  return async (request) => {
    if (isFromAnotherSite(request)) return { status: 403, message: 'Requests from another site are refused.' };
    if (access && !isLocal(request))
      return { status: 403, message: 'Only direct requests from this machine are served.' };
    if (credentials && !timingSafeEqual(credentials, digest(basicCredentials(request)))) {
      return { status: 401, message: 'Sign in to see the jobs.' };
    }
    if (authorize && (await authorize(request)) !== true) return { status: 403, message: 'Not authorized.' };
    return undefined;
  };
}

/** A browser sends its credentials along with any site's request, so only a link may come from elsewhere. */
function isFromAnotherSite({ method, headers }: IncomingMessage): boolean {
  if (method === 'GET' && headers['sec-fetch-mode'] === 'navigate') return false;
  const site = headers['sec-fetch-site'];
  if (site !== undefined) return site !== 'same-origin';
  // Over plain HTTP a browser leaves that header out.
  return headers.origin !== undefined && headers.origin.replace(/^https?:\/\//, '') !== headers.host;
}

/** A proxy on this machine connects from loopback too, and another site can point its own name at it. */
function isLocal({ socket, headers }: IncomingMessage): boolean {
  return (
    LOOPBACK_ADDRESS.test(socket.remoteAddress ?? '') &&
    LOOPBACK_HOST.test(headers.host ?? '') &&
    !Object.keys(headers).some((name) => PROXY_HEADER.test(name))
  );
}

function basicCredentials({ headers }: IncomingMessage): Buffer {
  return Buffer.from(/^Basic (.+)$/i.exec(headers.authorization ?? '')?.[1] ?? '', 'base64');
}

function digest(value: string | Buffer): Buffer {
  return createHash('sha256').update(value).digest();
}
