import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { MongoClient, ObjectId } from 'mongodb';
import { afterTest } from '../support/cleanup.js';
import { describeWith } from '../support/needs.js';
import { startRelay } from '../support/relay.mjs';
import { eventually, startMongo } from '../support/servers.mjs';
import { breakerAfterFiveFailures, expectFailure, IN_DOUBT, SAFE_TO_RETRY } from './outcomes.js';

const NOT_WRITABLE_PRIMARY = 10107;

const accountsOf = (client) => client.db().collection('accounts');
const charge = (client, options?) => accountsOf(client).updateOne({ _id: 1 }, { $inc: { charges: 1 } }, options);

describeWith('mongodb', 'the errors of MongoDB', () => {
  let server;
  let observer;
  const charges = async () => (await accountsOf(observer).findOne({ _id: 1 })).charges;

  beforeAll(async () => {
    server = await startMongo();
    observer = await MongoClient.connect(server.url);
    const admin = observer.db('admin');
    await admin.command({ replSetInitiate: { _id: 'test', members: [{ _id: 0, host: `127.0.0.1:${server.port}` }] } });
    await eventually(async () => (await admin.command({ hello: 1 })).isWritablePrimary);
    await observer.db().createCollection('accounts', { validator: { charges: { $type: 'number' } } });
  });
  beforeEach(() => accountsOf(observer).replaceOne({ _id: 1 }, { charges: 0 }, { upsert: true }));
  afterAll(() => observer?.close());

  async function connected(options = {}) {
    const relay = await startRelay(server.url);
    afterTest(relay.close);
    const client = await MongoClient.connect(relay.url, { serverSelectionTimeoutMS: 1500, ...options });
    afterTest(() => client.close());
    await accountsOf(client).findOne();
    return { client, relay };
  }

  function failNext(command, how) {
    const data = { failCommands: [command], ...how };
    return observer.db('admin').command({ configureFailPoint: 'failCommand', mode: { times: 1 }, data });
  }

  function transactionOf(client) {
    const session = client.startSession();
    session.startTransaction();
    return session;
  }

  it.each([
    ['MongoNetworkError', { retryWrites: false }],
    // The driver looks for a server to send the write to again, and reports only that it found none.
    ['MongoServerSelectionError', { retryWrites: true }],
  ])('a charge that ends in a %s is in doubt, and did happen', async (name, options) => {
    const { client, relay } = await connected(options);
    relay.mute = true;
    const charging = charge(client);
    const failed = expectFailure(charging, IN_DOUBT);
    await eventually(async () => (await charges()) === 1);

    await relay.close();

    await failed;
    await expect(charging).rejects.toMatchObject({ name });
  });

  it('the loser of a write conflict had no effect', async () => {
    const { client } = await connected();
    const [winner, loser] = [transactionOf(client), transactionOf(client)];
    await charge(client, { session: winner });

    await expectFailure(charge(client, { session: loser }), SAFE_TO_RETRY);

    await winner.commitTransaction();
    expect(await charges()).toBe(1);
  });

  it('a transaction that loses its connection before the commit had no effect', async () => {
    const { client } = await connected();
    const session = transactionOf(client);
    await charge(client, { session });
    await failNext('update', { closeConnection: true });

    await expectFailure(charge(client, { session }), SAFE_TO_RETRY);

    await session.abortTransaction();
    expect(await charges()).toBe(0);
  });

  it('a commit whose reply is lost is in doubt, and did happen', async () => {
    const { client, relay } = await connected();
    const session = transactionOf(client);
    await charge(client, { session });
    relay.mute = true;
    const failed = expectFailure(session.commitTransaction(), IN_DOUBT);
    await eventually(async () => (await charges()) === 1);

    await relay.close();

    await failed;
  });

  it('a primary that has stepped down is transient', async () => {
    const { client } = await connected({ retryWrites: false });
    await failNext('update', { errorCode: NOT_WRITABLE_PRIMARY });

    await expectFailure(charge(client), IN_DOUBT);
  });

  it.each([
    ['a duplicate key', (accounts) => accounts.insertOne({ _id: 1, charges: 0 })],
    ['a duplicate key in a batch', (accounts) => accounts.insertMany([{ _id: 1, charges: 0 }])],
    ['a document that fails validation', (accounts) => accounts.insertOne({ charges: 'many' })],
    ['a malformed id', async (accounts) => accounts.findOne({ _id: new ObjectId('not-an-id') })],
  ])('five requests with %s leave the breaker closed', async (_what, request) => {
    expect(await breakerAfterFiveFailures(() => request(accountsOf(observer)))).toBe('closed');
  });
});
