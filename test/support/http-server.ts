import { once } from 'node:events';
import { createServer } from 'node:http';
import { afterTest } from './cleanup.js';

/** An HTTP server on loopback for one test. It keeps the requests that it has seen. */
export async function serve(handle: (request: any, response: any) => unknown = (_request, response) => response.end()) {
  const requests: any[] = [];
  const http = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    requests.push(request);
    handle(request, response);
  });
  await once(http.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => http.close().closeAllConnections());
  return { http, requests, url: `http://127.0.0.1:${(http.address() as any).port}` };
}
