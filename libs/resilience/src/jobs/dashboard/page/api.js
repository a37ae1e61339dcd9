// Not the base URL itself, since fetch refuses one that holds a password.
const API = `${location.origin}${new URL(document.baseURI).pathname}api/`;

/** @param {string} path @param {Record<string, string>} [query] */
export function get(path, query) {
  return send(query ? `${path}?${new URLSearchParams(query)}` : path, {});
}

/** @param {string} path @param {object} body */
export function post(path, body = {}) {
  return send(path, { method: 'POST', headers: { 'Content-Type': 'application/json' }, body: JSON.stringify(body) });
}

/** The id is in the query, since a path cannot hold `..`. @param {string} id @param {string} [action] */
export function jobPath(id, action) {
  const path = action ? `jobs/-/${action}` : 'jobs/-';
  return `${path}?${new URLSearchParams({ id })}`;
}

/** @param {unknown} error */
export function messageOf(error) {
  return /** @type {Error} */ (error).message;
}

/**
 * Resolves only with the API's own answer. A proxy's sign-in page is a failure, though its status may be 200.
 * @param {string} path @param {RequestInit} request
 */
async function send(path, request) {
  const response = await fetch(API + path, { ...request, redirect: 'manual' }).catch(() => undefined);
  const answer = await response?.json().catch(() => undefined);
  if (response?.ok && answer) return answer;

  const status = response?.status ?? 0;
  const mayHaveActed = request.method === 'POST' && (status < 400 || status >= 500);
  const advice = mayHaveActed ? ' It may have been done all the same: look before you try again.' : '';
  throw new Error(causeOf(response, answer) + advice);
}

/** @param {Response | undefined} response @param {{ message?: string } | undefined} answer */
function causeOf(response, answer) {
  if (!response) return 'The service did not answer.';
  if (response.status < 400) return 'Something other than the service answered. Reload the page to sign in.';
  return `${answer?.message ?? 'The request was refused.'} (HTTP ${response.status})`;
}
