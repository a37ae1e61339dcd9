import { execFile, execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { createServer } from 'node:https';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { describe, expect, it, jest } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { serve } from '../support/http-server.js';
import { LONG_TEST_MS, LONG_WAIT_MS } from '../support/servers.mjs';
import { startProxy } from './proxy.js';

jest.setTimeout(LONG_TEST_MS);

const describeFromNode24 = Number.parseInt(process.versions.node) >= 24 ? describe : describe.skip;

async function request(given: object, env: Record<string, string> = {}) {
  const args = ['test/http/fixtures/request.mjs', JSON.stringify(given)];
  const { stdout } = await promisify(execFile)(process.execPath, args, { env, timeout: LONG_WAIT_MS });
  return JSON.parse(stdout);
}

async function serveTls() {
  const folder = mkdtempSync(join(tmpdir(), 'tls-'));
  afterTest(() => rmSync(folder, { recursive: true }));
  const [keyFile, certFile] = [join(folder, 'key.pem'), join(folder, 'cert.pem')];
  const selfSigned = 'req -x509 -nodes -days 1 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost';
  execFileSync('openssl', [...selfSigned.split(' '), '-keyout', keyFile, '-out', certFile], { stdio: 'ignore' });
  const https = createServer({ key: readFileSync(keyFile), cert: readFileSync(certFile) });
  https.on('request', (_request, response) => response.end('Secure'));
  await once(https.listen(0, '127.0.0.1'), 'listening');
  afterTest(() => https.close().closeAllConnections());
  return { certFile, url: `https://localhost:${(https.address() as any).port}` };
}

/** Accepts connections and never answers, so that no TLS handshake ends. */
async function serveSilence() {
  const { http, url } = await serve();
  http.removeAllListeners('connection').on('connection', (socket) => afterTest(() => socket.destroy()));
  return url.replace('http', 'https');
}

describe('in a process of its own', () => {
  it('use-env-proxy sends TLS through HTTPS_PROXY', async () => {
    const [server, proxy] = [await serveTls(), await startProxy()];
    const env = { HTTPS_PROXY: proxy.url, NODE_EXTRA_CA_CERTS: server.certFile };

    expect(await request({ url: server.url, settings: { useEnvProxy: true } }, env)).toMatchObject([{ length: 6 }]);
    expect(proxy.tunnels).toHaveLength(1);
  });

  it("a client keeps connections of its own beside the dispatcher that Node's fetch made for itself", async () => {
    const server = await serve();

    await request({ url: server.url, fetchFirst: server.url });

    expect(new Set(server.requests.map(({ socket }) => socket)).size).toBe(2);
  });
});

describeFromNode24('on Node 24 and later', () => {
  it('NODE_USE_ENV_PROXY is followed with no setting', async () => {
    const [server, proxy] = [await serve(), await startProxy()];

    await request({ url: server.url }, { NODE_USE_ENV_PROXY: '1', HTTP_PROXY: proxy.url });

    expect([proxy.tunnels.length, server.requests.length]).toEqual([1, 1]);
  });

  it('an undici 8 Agent in dispatchers carries large bodies, repeated headers, redirects and errors', async () => {
    const { url } = await serve((request, response) => {
      if (request.url === '/moved') response.writeHead(307, { location: '/large' }).end();
      if (request.url === '/large') response.setHeader('set-cookie', ['a=1', 'b=2']).end('x'.repeat(5_000_000));
      if (request.url === '/busy') response.writeHead(503).end();
      if (request.url === '/lost') request.socket.end();
    });
    const urls = ['/moved', '/busy', '/lost'].map((path) => url + path);

    expect(await request({ url: urls, undici: 'undici8', ownAgent: true })).toMatchObject([
      { cookies: ['a=1', 'b=2'], length: 5_000_000 },
      { status: 503 },
      { code: 'UND_ERR_SOCKET' },
    ]);
  });

  it("undici 8's global dispatcher is followed", async () => {
    const [server, proxy] = [await serve(), await startProxy()];

    await request({ url: server.url, undici: 'undici8', globalProxy: proxy.url });

    // This release tunnels only TLS.
    expect(proxy.requests.map(({ url }) => url)).toEqual([`${server.url}/`]);
    expect(server.requests).toEqual([]);
  });

  it('connect-timeout holds in an app that has only imported undici 8', async () => {
    const given = { url: await serveSilence(), undici: 'undici8', settings: { connectTimeout: '200ms' } };

    expect(await request(given)).toEqual([
      { code: 'UND_ERR_CONNECT_TIMEOUT', message: expect.stringContaining('200ms') },
    ]);
  });
});
