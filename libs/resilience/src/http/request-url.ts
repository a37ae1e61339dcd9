const ABSOLUTE = /^https?:\/\//i;

/** Joins `path` to the base URL, or gives the reason why not. No reason repeats a URL: it may hold a secret. */
export function requestUrl(baseUrl: string | undefined, path: string | URL): URL | { refusal: string } {
  const text = String(path);
  const absolute = path instanceof URL || ABSOLUTE.test(text);
  if (absolute && !URL.canParse(text)) return { refusal: 'the URL is not valid' };
  if (baseUrl === undefined) {
    return absolute ? new URL(text) : { refusal: 'it has no base-url, so it needs a full http(s) URL' };
  }

  const base = new URL(baseUrl);
  const root = base.pathname.replace(/\/$/, '');
  // The origin and a slash come first, so that nothing in the path can be read as a host.
  const joined = /^([?#]|$)/.test(text) ? base.pathname + text : `${root}/${text.replace(/^\//, '')}`;
  const url = new URL(absolute ? text : base.origin + joined);
  if (url.origin !== base.origin) return { refusal: 'the URL is on another host than its base-url' };
  if (!absolute && !`${url.pathname}/`.startsWith(`${root}/`)) {
    return { refusal: 'the path climbs out of its base-url' };
  }

  const inherited = new URLSearchParams([...base.searchParams].filter(([key]) => !url.searchParams.has(key)));
  url.search = [inherited.toString(), url.search.slice(1)].filter(Boolean).join('&');
  if (!url.username && !url.password)
    Object.assign(url, { username: base.username, password: base.password });
  return url;
}
