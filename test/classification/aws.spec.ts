import { types } from 'node:util';
import { DynamoDBClient, PutItemCommand, TransactWriteItemsCommand } from '@aws-sdk/client-dynamodb';
import { describe, expect, it } from '@jest/globals';
import { afterTest } from '../support/cleanup.js';
import { serve } from '../support/http-server.js';
import { freePort } from '../support/servers.mjs';
import { ANSWER_IN_DOUBT, expectFailure, IN_DOUBT, PERMANENT, SAFE_TO_RETRY } from './outcomes.js';

// Under jest, Node's own errors fail `instanceof Error`, and the SDK would replace them with a bare message.
Object.defineProperty(Error, Symbol.hasInstance, {
  value(value) {
    return (this === Error && types.isNativeError(value)) || Function.prototype[Symbol.hasInstance].call(this, value);
  },
});

const PAYMENT = { TableName: 'payments', Item: { id: { S: '1' } } };

// With all of these given, the SDK looks nothing up.
function send(endpoint, { maxAttempts = 1, command = new PutItemCommand(PAYMENT) as any } = {}) {
  const client = new DynamoDBClient({
    endpoint,
    region: 'local',
    credentials: { accessKeyId: 'dummy', secretAccessKey: 'dummy' },
    defaultsMode: 'standard',
    endpointDiscoveryEnabled: false,
    maxAttempts,
  });
  afterTest(() => client.destroy());
  return client.send(command);
}

const answer = (status, type, more?) => (response) =>
  response
    .writeHead(status, { 'content-type': 'application/x-amz-json-1.0' })
    .end(JSON.stringify({ __type: `com.amazonaws.dynamodb.v20120810#${type}`, message: 'No', ...more }));
const throttle = answer(400, 'ProvisionedThroughputExceededException');
const drop = (response) => response.socket.destroy();

/** A stand-in for DynamoDB, which gives these replies in turn. */
const dynamo = (...replies) => serve((_request, response) => replies.shift()(response));

describe('the errors of the AWS SDK', () => {
  it.each([
    ['throttles with a 400', throttle, SAFE_TO_RETRY],
    ['reports a conflict', answer(400, 'TransactionConflictException'), SAFE_TO_RETRY],
    ['fails with a 500', answer(500, 'InternalServerError'), IN_DOUBT],
    ['drops the connection', drop, IN_DOUBT],
    ['finds the condition false', answer(400, 'ConditionalCheckFailedException'), PERMANENT],
  ])('when the service %s', async (_what, reply, expected) => {
    const { url, requests } = await dynamo(reply);

    await expectFailure(send(url), expected);

    expect(requests).toHaveLength(1);
  });

  it('a refused connection is safe to retry', async () => {
    await expectFailure(send(`http://127.0.0.1:${await freePort()}`), SAFE_TO_RETRY);
  });

  it.each([
    ['throttling', throttle, IN_DOUBT],
    ['a false condition', answer(400, 'ConditionalCheckFailedException'), ANSWER_IN_DOUBT],
  ])("%s of the SDK's own second request leaves the first in doubt", async (_what, reply, expected) => {
    const { url, requests } = await dynamo(drop, reply);

    await expectFailure(send(url, { maxAttempts: 2 }), expected);

    expect(requests).toHaveLength(2);
  });

  it.each([
    ['TransactionConflict', SAFE_TO_RETRY],
    ['ConditionalCheckFailed', PERMANENT],
  ])('a transaction that is cancelled for %s', async (Code, expected) => {
    const CancellationReasons = [{ Code: 'None' }, { Code }];
    const { url } = await dynamo(answer(400, 'TransactionCanceledException', { CancellationReasons }));
    const command = new TransactWriteItemsCommand({ TransactItems: [{ Put: PAYMENT }] });

    await expectFailure(send(url, { command }), expected);
  });
});
