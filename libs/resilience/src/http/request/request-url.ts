import { notSent } from './not-sent.js';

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
