import { unescape } from 'node:querystring';
import { notSent } from './not-sent.js';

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
