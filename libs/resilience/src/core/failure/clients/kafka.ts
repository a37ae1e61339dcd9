import { propertyOf } from '../causes.js';
import { type Failure, CALLER_MISTAKE, failureTable, maybeDone } from '../failure.js';

// None is free of doubt: KafkaJS resends by itself, and one `send` goes to several brokers.
const BY_NAME = failureTable(
  [maybeDone('connection-lost'), ['KafkaJSConnectionError', 'KafkaJSConnectionClosedError']],
  [maybeDone('socket-timeout'), ['KafkaJSRequestTimeoutError']],
  [maybeDone('timeout'), ['KafkaJSTimeout', 'KafkaJSLockTimeout']],
);

const BY_BROKER_ERROR = failureTable(
  [maybeDone('server'), ['REBALANCE_IN_PROGRESS']],
  [CALLER_MISTAKE, ['MESSAGE_TOO_LARGE', 'RECORD_LIST_TOO_LARGE', 'INVALID_RECORD', 'INVALID_TOPIC_EXCEPTION']],
);

/** KafkaJS. When it gives up, it wraps the last failure in an error that tells nothing, so the cause decides. */
export function recognizeKafkaError(error: unknown): Failure | undefined {
  const name = propertyOf(error, 'name');
  if (typeof name !== 'string' || !name.startsWith('KafkaJS')) return undefined;

  const failure = BY_NAME.get(name) ?? BY_BROKER_ERROR.get(propertyOf(error, 'type'));
  if (failure) return failure;
  return propertyOf(error, 'retriable') === true ? maybeDone('server') : undefined;
}
