import { unescape } from 'node:querystring';
import { notSent } from './http-client.js';

/** The arguments of `fetch` as one plain object. What `init` says wins over a `Request` in the first place. */
export function requestOptions(target: string | URL | Request, init: RequestInit): RequestInit {
  const own = init instanceof Request ? optionsOf(init) : init;
  if (!(target instanceof Request)) return own;
  const given = Object.entries(own).filter(([, value]) => value !== undefined);
  return { ...optionsOf(target), ...Object.fromEntries(given) };
}

/** A `Request` has getters, which a spread passes over: it would go out as a GET with no body. */
function optionsOf({ method, headers, body, signal, redirect, integrity }: Request): RequestInit {
  return { method, headers, body, signal, redirect, integrity, duplex: 'half' };
}

/** Joins `path` to the base URL, whose own path, query and credentials are kept. */
export function requestUrl(client: string, baseUrl: string | undefined, path: string | URL): URL {
  const text = String(path);
  const isFullUrl = path instanceof URL || /^https?:\/\//i.test(text);
  if (isFullUrl && !URL.canParse(text)) throw notSent(client, 'the URL is not valid');
  if (!baseUrl) {
    if (!isFullUrl) throw notSent(client, 'it has no base-url, so it needs a full http(s) URL');
    return new URL(text);
  }

  const base = new URL(baseUrl);
  const url = isFullUrl ? new URL(text) : joinPath(base, text);
  if (url.origin !== base.origin) throw notSent(client, 'the URL is on another host than its base-url');
  if (!isFullUrl && !isUnder(base, url)) throw notSent(client, 'the path climbs out of its base-url');

  inheritQuery(base, url);
  inheritCredentials(base, url);
  return url;
}

/** The origin and a slash come first, so that nothing in the path can be read as a host. */
function joinPath(base: URL, path: string): URL {
  const addsNoSegment = /^([?#]|$)/.test(path);
  if (addsNoSegment) return new URL(base.origin + base.pathname + path);
  return new URL(base.origin + folderOf(base) + path.replace(/^\//, ''));
}

function isUnder(base: URL, url: URL): boolean {
  return folderOf(url).startsWith(folderOf(base));
}

function folderOf({ pathname }: URL): string {
  return pathname.endsWith('/') ? pathname : `${pathname}/`;
}

/** The request's own query stays as it was written, since encoding it again could break a signature. */
function inheritQuery(base: URL, url: URL): void {
  const inherited = [...base.searchParams].filter(([key]) => !url.searchParams.has(key));
  const queries = [new URLSearchParams(inherited).toString(), url.search.slice(1)];
  url.search = queries.filter((query) => query !== '').join('&');
}

function inheritCredentials(base: URL, url: URL): void {
  if (url.username) return;
  url.username = base.username;
  url.password = base.password;
}

/** The caller's headers, with the URL's credentials as Basic authorization unless they have their own. */
export function requestHeaders(client: string, given: RequestInit['headers'], { username, password }: URL): Headers {
  const headers = checkedHeaders(client, given);
  if ((username || password) && !headers.has('authorization')) {
    const credentials = Buffer.from(unescape(`${username}:${password}`));
    headers.set('authorization', `Basic ${credentials.toString('base64')}`);
  }
  return headers;
}

function checkedHeaders(client: string, given: RequestInit['headers']): Headers {
  try {
    return new Headers(given);
  } catch {
    // The original error quotes the header's value.
    throw notSent(client, 'a header has a name or value that HTTP does not allow, such as one with a line break');
  }
}
