// Plain `fetch` keeps no trace of a redirect in its error: a payment whose receipt page refuses the connection looks
// like one that was never sent. undici's diagnostics channels tell the two apart.
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import { Effect, Effects } from './effects.js';
import { enclosingScopes, type Scope, scopeStorage } from './scope.js';

interface Exchange {
  readonly request: { readonly method: string };
  readonly response: { readonly statusCode: number };
}

/** Unlike 307 and 308, these say that the request was dealt with. */
const SEE_ELSEWHERE = [301, 302, 303];

const senders = new WeakMap<object, Scope | undefined>();
const redirectedScopes = new WeakSet<Scope>();
let watchedEffects = 0;

/** Until this marked effect has ended, a redirected request inside it counts as an effect of its own. */
export function watchRedirects(effect: Effect): void {
  effect.observe({ end: stopWatching });
  if (watchedEffects++ > 0) return;
  subscribe('undici:request:create', noteSender);
  subscribe('undici:request:headers', noteRedirect);
}

/** Whether a request of this work was redirected while it was being watched. */
export function wasRedirected(scope: Scope | undefined): boolean {
  return scope !== undefined && redirectedScopes.has(scope);
}

function stopWatching(): void {
  if (--watchedEffects > 0) return;
  unsubscribe('undici:request:create', noteSender);
  unsubscribe('undici:request:headers', noteRedirect);
}

/** The response comes in the async context of whoever opened the socket, so the sender's is kept. */
function noteSender(message: unknown): void {
  const { request } = message as Exchange;
  if (request.method !== 'GET' && request.method !== 'HEAD') senders.set(request, scopeStorage.getStore());
}

function noteRedirect(message: unknown): void {
  const { request, response } = message as Exchange;
  if (!SEE_ELSEWHERE.includes(response.statusCode)) return;

  for (const scope of enclosingScopes(senders.get(request))) {
    redirectedScopes.add(scope);
    const { call } = scope;
    if (!call?.effect) continue;
    const redirected = new Effect(`a ${request.method} that was redirected`, 'marked');
    (call.effects ??= new Effects()).add(redirected);
    redirected.end('uncertain');
  }
}
