/** No reason repeats a URL or a header, which may hold a secret. */
export function notSent(client: string, reason: string): TypeError {
  const error = new TypeError(`HTTP client "${client}" did not send the request: ${reason}.`);
  return Object.assign(error, { code: 'ERR_REQUEST_NOT_SENT' });
}

/** Joins `path` to the base URL, whose own path, query and credentials are kept. */
export function requestUrl(client: string, baseUrl: string | undefined, path: string | URL): URL {
  const text = String(path);
  const absolute = path instanceof URL || /^https?:\/\//i.test(text);
  if (absolute && !URL.canParse(text)) throw notSent(client, 'the URL is not valid');
  if (!baseUrl && !absolute) throw notSent(client, 'it has no base-url, so it needs a full http(s) URL');
  if (!baseUrl) return new URL(text);

  const base = new URL(baseUrl);
  const root = base.pathname.replace(/\/?$/, '/');
  // The origin and a slash come first, so that nothing in the path can be read as a host.
  const joined = /^([?#]|$)/.test(text) ? base.pathname + text : root + text.replace(/^\//, '');
  const url = new URL(absolute ? text : base.origin + joined);
  if (url.origin !== base.origin) throw notSent(client, 'the URL is on another host than its base-url');
  if (!absolute && !`${url.pathname}/`.startsWith(root)) throw notSent(client, 'the path climbs out of its base-url');
  const inherited = new URLSearchParams([...base.searchParams].filter(([key]) => !url.searchParams.has(key)));
  url.search = [inherited.toString(), url.search.slice(1)].filter(Boolean).join('&');
  return url.username ? url : Object.assign(url, { username: base.username, password: base.password });
}
