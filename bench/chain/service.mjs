// One service of the chain, as a process. It tells its parent of each call that it makes, and ends when the parent does.
import { setTimeout as sleep } from 'node:timers/promises';
import { Controller, HttpException, Post, Req } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import {
  classify,
  currentAttempt,
  getHttpClientToken,
  Idempotent,
  ResilienceModule,
  Retryable,
  TimeLimit,
} from 'nestjs-resilience-starter';
import pg from 'pg';
import { appModule, decorate } from '../calls/by-hand.mjs';

const { role, port, nextUrl, storeUrl, isOn, retryDelay } = JSON.parse(process.argv[2]);
const BOOKING_MS = 50;
const NEXT = getHttpClientToken('next');

class Client {
  /** A retry after an uncertain attempt is there to learn the outcome, whether or not anybody waits. */
  async send(request, headers) {
    const isRetryForNobody = currentAttempt().attempt > 1 && request.res.destroyed && !request.isInDoubt;
    process.send({ role, id: request.body.id, isRetryForNobody });
    try {
      const init = { method: 'POST', headers: { ...headers, 'content-type': 'application/json' } };
      return await (await app.get(NEXT).fetch('/', { ...init, body: JSON.stringify(request.body) })).json();
    } catch (error) {
      request.isInDoubt ||= classify(error).uncertain;
      throw error;
    }
  }
}
decorate(Client, 'send', [Retryable({ delay: retryDelay }), TimeLimit('10s')]);

const lostReplies = new Set();
function mayLoseReply({ body, socket }) {
  if (body.losesReplyOf !== role || lostReplies.has(body.id)) return;
  lostReplies.add(body.id);
  socket.destroy();
}

const HANDLERS = {
  async gateway(request) {
    try {
      await app.get(Client).send(request, { 'idempotency-key': request.body.id });
      return { told: 'paid' };
    } catch (error) {
      throw new HttpException({ told: classify(error).uncertain ? 'unknown' : 'not paid' }, 502);
    }
  },

  /** The ledger takes no key, so a booking is retried only when it provably did not happen. */
  payments: (request) => app.get(Client).send(request),

  async ledger(request) {
    await database.query('INSERT INTO entries VALUES ($1)', [request.body.id]);
    await sleep(BOOKING_MS);
    return { booked: true };
  },
};

let running = 0;
class Api {
  async pay(request) {
    running++;
    try {
      const answer = await HANDLERS[role](request);
      mayLoseReply(request);
      return answer;
    } finally {
      running--;
    }
  }
}
const takesKeys = isOn && role === 'payments';
Controller()(Api);
Req()(Api.prototype, 'pay', 0);
decorate(Api, 'pay', takesKeys ? [Post(), Idempotent({ scope: 'global' })] : [Post()]);

const config = {
  serviceName: role,
  propagation: { enabled: isOn },
  http: { instances: { next: { baseUrl: nextUrl } } },
  ...(takesKeys && { idempotency: { url: storeUrl } }),
  ...(role === 'payments' && {
    concurrencyLimit: { instances: { pay: { limit: 16, maxQueue: 8 } } },
    routes: [{ match: 'POST /', concurrencyLimit: 'pay' }],
  }),
};
const database = new pg.Pool({ connectionString: storeUrl });
const metadata = { imports: [ResilienceModule.forRoot({ config })], controllers: [Api], providers: [Client] };
const app = await NestFactory.create(appModule(metadata), { logger: false, abortOnError: false });
await app.listen(port, '127.0.0.1');
process.on('message', () => process.send({ running }));
process.on('disconnect', () => process.exit());
