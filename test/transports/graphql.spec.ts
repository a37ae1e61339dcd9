import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { ApolloDriver } from '@nestjs/apollo';
import { Inject, UseGuards } from '@nestjs/common';
import { GraphQLModule, Query, ResolveField, Resolver, Subscription } from '@nestjs/graphql';
import { createClient } from 'graphql-ws';
import { classify } from 'nestjs-resilience-starter';
import { WebSocket } from 'ws';
import { bootApp } from '../support/boot.js';
import { afterTest } from '../support/cleanup.js';
import { eventually } from '../support/servers.mjs';
import { heldDelay } from '../support/shutdown-delay.js';
import { bankClass, DONE, lazily, Ledger, POLICIES } from './bank.js';
import { failureOf } from './transports.js';

const typeDefs = `
  type Note { text: String, receipt: Note, receipts: [Note], returned: Note, queried: Note }
  type Query {
    circuit: Note, rate: Note, slots: Note, slow: Note, nested: Note, retried: Note
    crash: Note, ping: Note, work: Note, query: Note, stream: Note, guarded: Note, passOn: Note
  }`;

class AsksTheLedger {
  constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

  async canActivate() {
    return Boolean(await this.ledger.notify());
  }
}

@Resolver('Note')
class Notes {
  constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

  @ResolveField()
  receipt() {
    return this.ledger.notify();
  }

  @ResolveField()
  receipts() {
    return [DONE, this.ledger.notify()];
  }

  /** As a DataLoader or an exception filter does. */
  @ResolveField()
  returned() {
    return this.ledger.notify().catch((error) => error);
  }

  @ResolveField()
  queried() {
    return lazily(() => this.ledger.notify());
  }

  @Query()
  @UseGuards(AsksTheLedger)
  guarded() {
    return DONE;
  }
}

async function serve(config = {}) {
  const { app, url } = await bootApp({
    config: { ...POLICIES, ...config },
    imports: [GraphQLModule.forRoot({ driver: ApolloDriver, typeDefs, includeStacktraceInErrorResponses: true })],
    providers: [Ledger, Notes, bankClass(Resolver(), Query)],
  });
  const ledger = app.get(Ledger);
  afterTest(() => ledger.openGate());
  async function ask(query): Promise<any> {
    const headers = { 'content-type': 'application/json' };
    return (await fetch(`${url}/graphql`, { method: 'POST', headers, body: JSON.stringify({ query }) })).json();
  }
  return { app, url, ledger, ask };
}

const codesOf = ({ errors }) =>
  Object.fromEntries(errors.map(({ path, extensions }) => [path.join('.'), extensions.code]));

describe('a GraphQL server', () => {
  it("gives each policy's error its code, and not the policy's name", async () => {
    const { ask } = await serve();
    const query = `{
      circuit { text }
      first: rate { text }
      rate { text }
      slow { text }
      crash { text }
    }`;

    const response = await ask(query);

    expect(codesOf(response)).toEqual({
      circuit: 'CIRCUIT_OPEN',
      rate: 'RATE_LIMIT_EXCEEDED',
      slow: 'TIME_LIMIT_EXCEEDED',
      crash: 'INTERNAL_SERVER_ERROR',
    });
    expect(response.data.first).toEqual(DONE);
    expect(JSON.stringify(response)).not.toMatch(/secret/i);
  });

  it('does so for field resolvers and guards too, which no interceptor sees', async () => {
    const { ask } = await serve();

    const response = await ask(`{
      guarded { text }
      ping { receipt { text } receipts { text } returned { text } queried { text } }
    }`);

    expect(codesOf(response)).toEqual({
      guarded: 'CIRCUIT_OPEN',
      'ping.receipt': 'CIRCUIT_OPEN',
      'ping.receipts.1': 'CIRCUIT_OPEN',
      'ping.returned': 'CIRCUIT_OPEN',
      'ping.queried': 'CIRCUIT_OPEN',
    });
    expect(JSON.stringify(response)).not.toMatch(/secret/i);
  });

  it("answers so that the caller's classify finds the wait", async () => {
    const { ask } = await serve();

    const response = await ask('{ circuit { text } }');

    expect(classify(response)).toEqual({
      transient: true,
      permanent: false,
      uncertain: true,
      mayHaveHappened: true,
      retryAfterMs: 60_000,
    });
  });

  it('leaves the errors alone with map-errors: false', async () => {
    const { ask } = await serve({ mapErrors: false });

    expect(codesOf(await ask('{ circuit { text } }'))).toEqual({ circuit: 'INTERNAL_SERVER_ERROR' });
  });

  it('serves for the delay of a shutdown, and lets a running resolver answer', async () => {
    const { delay, end } = heldDelay();
    const { app, url, ledger, ask } = await serve({ shutdown: { delay } });
    const working = ask('{ work { text } }');
    await eventually(() => ledger.entries.includes('began'));

    const closing = app.close();
    await eventually(async () => (await fetch(`${url}/health/ready`)).status === 503);
    const duringDelay = await ask('{ ping { text } }');
    end();
    ledger.openGate();
    await closing;

    expect([duringDelay, await working]).toEqual([{ data: { ping: DONE } }, { data: { work: DONE } }]);
    expect(ledger.entries).toEqual(['began', 'ended', 'pool closed']);
  });
});

describe('a code-first GraphQL server', () => {
  @Resolver()
  class Prices {
    constructor(@Inject(Ledger) private readonly ledger: Ledger) {}

    @Query(() => String)
    async price() {
      return (await this.ledger.notify()).text;
    }

    @Subscription(() => String)
    async *prices() {
      yield { prices: 'first' };
      yield { prices: (await this.ledger.notify()).text };
    }

    @Subscription(() => String)
    async *ticks() {
      try {
        for (;;) yield { ticks: await sleep(5, 'tick') };
      } finally {
        this.ledger.entries.push('unsubscribed');
      }
    }
  }

  async function connect() {
    const options = { driver: ApolloDriver, autoSchemaFile: true, subscriptions: { 'graphql-ws': true } };
    const imports = [GraphQLModule.forRoot(options)];
    const { app, url } = await bootApp({ config: POLICIES, imports, providers: [Ledger, Prices] });
    const client = createClient({
      url: `${url.replace('http', 'ws')}/graphql`,
      webSocketImpl: WebSocket,
      retryAttempts: 0,
    });
    afterTest(() => client.dispose());
    return { ledger: app.get(Ledger), ask: (query) => client.iterate({ query }) };
  }

  it("gives a policy's error its code", async () => {
    const { ask } = await connect();

    const { value: response } = await ask('{ price }').next();

    expect(codesOf(response)).toEqual({ price: 'CIRCUIT_OPEN' });
  });

  it("ends a subscription that is refused midway without the policy's name", async () => {
    const { ask } = await connect();
    const prices = ask('subscription { prices }');

    expect((await prices.next()).value).toEqual({ data: { prices: 'first' } });
    const error = await failureOf(prices.next());

    // graphql-ws sends an error, or closes the socket with a reason, depending on its version.
    expect(error.reason ?? error[0].message).toBe('Service Unavailable');
  });

  it('still tells a subscription that its client has left', async () => {
    const { ask, ledger } = await connect();
    const ticks = ask('subscription { ticks }');
    await ticks.next();

    await ticks.return!();

    await eventually(() => expect(ledger.entries).toEqual(['unsubscribed']));
  });
});
