import { createServer, request as forward } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from '../../scripts/clinic/rig.mjs';

/** Takes turns among the clinics whose readiness last passed. It never retries, so it hides no failure. */
export async function startBalancer(urls) {
  const ready = new Set();
  const served = Object.fromEntries(urls.map((url) => [url, 0]));
  let turn = 0;

  const server = createServer((request, response) => {
    const url = [...ready][turn++ % ready.size];
    if (!url) return void response.writeHead(503).end('No clinic is ready.');
    served[url]++;
    const { method, headers } = request;
    const upstream = forward(url + request.url, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(upstream).on('error', () => response.destroy());
  });

  async function follow(url) {
    while (server.listening) {
      const answer = await fetch(`${url}/health/ready`).catch(() => undefined);
      await answer?.body.cancel();
      if (answer?.ok) ready.add(url);
      else ready.delete(url);
      await sleep(200);
    }
  }

  const url = await listen(server);
  for (const clinic of urls) void follow(clinic);
  return { url, ready, served };
}
