import { connect } from 'node:net';
import { afterTest } from '../support/cleanup.js';
import { serve } from '../support/http-server.js';

/**
 * A forward proxy on loopback, which tunnels to loopback only. `tunnels` has each CONNECT, and `requests` the rest.
 * With `admit`, a tunnel opens once that promise resolves.
 */
export async function startProxy({ admit }: { admit?: Promise<unknown> } = {}) {
  const { http, url, requests } = await serve();
  const tunnels: any[] = [];
  http.on('connect', (request, client) => void openTunnel(request, client));

  async function openTunnel(request, client) {
    tunnels.push(request);
    client.on('error', () => {});
    afterTest(() => client.destroy());
    await admit;
    const target = connect(Number(request.url!.split(':').at(-1)), '127.0.0.1', () => {
      client.write('HTTP/1.1 200 Connection established\r\n\r\n');
      client.pipe(target).pipe(client);
    });
    target.on('error', () => client.end('HTTP/1.1 502 Bad Gateway\r\n\r\n'));
    client.on('close', () => target.destroy());
  }

  return { url, tunnels, requests };
}
