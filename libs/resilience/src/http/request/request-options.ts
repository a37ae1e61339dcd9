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
