/** No `reason` may repeat a URL or a header, which can hold a secret. */
export function notSent(client: string, reason: string): TypeError {
  const error = new TypeError(`HTTP client "${client}" did not send the request: ${reason}.`);
  return Object.assign(error, { code: 'ERR_REQUEST_NOT_SENT' });
}
