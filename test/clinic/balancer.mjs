import { createServer, request as forward } from 'node:http';
import { setTimeout as sleep } from 'node:timers/promises';
import { listen } from '../../scripts/clinic/rig.mjs';

// Like Kubernetes, it goes on sending for a while after readiness first fails: what shutdown.delay is for.
const PROBE = { periodMs: 300, failureThreshold: 4 };

/** Takes turns among the clinics that are ready. It never retries, so it hides no failure. */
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
    let failures = 0;
    while (server.listening) {
      const answer = await fetch(`${url}/health/ready`).catch(() => undefined);
      await answer?.body.cancel();
      failures = answer?.ok ? 0 : failures + 1;
      if (failures === 0) ready.add(url);
      if (failures >= PROBE.failureThreshold) ready.delete(url);
      await sleep(PROBE.periodMs);
    }
  }

  const url = await listen(server);
  for (const clinic of urls) void follow(clinic);
  return { url, ready, served };
}
