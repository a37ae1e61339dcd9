import { createHash, timingSafeEqual } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import type { JobsSettings } from '../create-scheduler.js';

type Check<Answer> = (request: IncomingMessage) => Answer;

const LOOPBACK_ADDRESS = /^(::1|(::ffff:)?127\.[\d.]+)$/;
const LOOPBACK_HOST = /^(localhost|127(\.\d+){3}|\[::1\])(:\d+)?$/i;
const PROXY_HEADER = /^(forwarded|via|x-real-ip|x-forwarded-.*)$/;

const digest = (value: string | Buffer): Buffer => createHash('sha256').update(value).digest();

/** Gives the status and the reason when it refuses. A request must pass every check that is configured. */
export function dashboardGuard(
  settings: JobsSettings['dashboard'],
  authorize?: Check<unknown>,
): Check<Promise<[number, string] | undefined>> {
  const { access, username, password } = settings;
  if (!username !== !password || !(access ?? password ?? authorize)) {
    const ways = 'credentials (both username and password), an authorize function in forRoot, or access: local';
    throw new Error(`resilience.jobs.dashboard would be open to anyone. It needs ${ways}.`);
  }
  return async (request) => {
    if (isFromAnotherSite(request)) return [403, 'Requests from another site are refused.'];
    if (access && !isLocal(request)) return [403, 'Only direct requests from this machine are served.'];
    const given = Buffer.from(/^Basic (.+)$/i.exec(request.headers.authorization ?? '')?.[1] ?? '', 'base64');
    if (password && !timingSafeEqual(digest(given), digest(`${username}:${password}`))) return [401, 'Sign in first.'];
    return authorize && (await authorize(request)) !== true ? [403, 'Not authorized.'] : undefined;
  };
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
  const proxied = Object.keys(headers).some((name) => PROXY_HEADER.test(name));
  return !proxied && LOOPBACK_ADDRESS.test(socket.remoteAddress ?? '') && LOOPBACK_HOST.test(headers.host ?? '');
}
