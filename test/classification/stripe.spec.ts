import { describe, expect, it } from '@jest/globals';
import Stripe from 'stripe';
import { serve } from '../support/http-server.js';
import { freePort } from '../support/servers.mjs';
import { expectFailure, IN_DOUBT, PERMANENT, SAFE_TO_RETRY } from './outcomes.js';

function charge(url, options = {}) {
  const { hostname: host, port } = new URL(url);
  const local = { host, port, protocol: 'http' as const, telemetry: false };
  const stripe = new Stripe('sk_test_dummy', { ...local, maxNetworkRetries: 0, ...options });
  return stripe.paymentIntents.create({ amount: 100, currency: 'eur' });
}

const answer = (status, error) => (response) => response.writeHead(status).end(JSON.stringify({ error }));
const drop = (response) => response.socket.destroy();

describe("the errors of Stripe's client", () => {
  it.each([
    ['drops the connection', drop, IN_DOUBT],
    ['fails with a 500', answer(500, { type: 'api_error' }), IN_DOUBT],
    ["gives a proxy's page", (response) => response.writeHead(502).end('<html>'), IN_DOUBT],
    ['is still busy with that key', answer(409, { code: 'idempotency_key_in_use' }), IN_DOUBT],
    ['throttles with a 400', answer(400, { code: 'rate_limit' }), IN_DOUBT],
    ['declines the card', answer(402, { type: 'card_error', code: 'card_declined' }), PERMANENT],
  ])('when Stripe %s', async (_what, reply, expected) => {
    const { url, requests } = await serve((_request, response) => reply(response));

    await expectFailure(charge(url), expected);

    expect(requests).not.toHaveLength(0);
  });

  it('a charge that gets no answer in time is in doubt', async () => {
    const { url } = await serve(() => {});

    await expectFailure(charge(url, { timeout: 100 }), IN_DOUBT);
  });

  it('a refused connection is safe to retry', async () => {
    await expectFailure(charge(`http://127.0.0.1:${await freePort()}`), SAFE_TO_RETRY);
  });

  describe('which sends a dropped charge again even with its retries off', () => {
    it('a 429 leaves the charge in doubt', async () => {
      const replies = [drop, answer(429, { code: 'rate_limit' })];
      const { url, requests } = await serve((_request, response) => replies.shift()!(response));

      await expectFailure(charge(url), IN_DOUBT);

      expect(requests).toHaveLength(2);
    });

    it('a refusal of the second connection leaves the charge in doubt', async () => {
      const stripe = await serve(() => stripe.http.close().closeAllConnections());
      const charging = charge(stripe.url);

      await expectFailure(charging, IN_DOUBT);

      await expect(charging).rejects.toMatchObject({ detail: { code: 'ECONNREFUSED' } });
      expect(stripe.requests).toHaveLength(1);
    });
  });
});
