import { propertyOf } from './causes.js';
import { isRefusedAwsCredential, recognizeAwsError, wasResentByAws } from './clients/aws.js';
import { isRefusedGrpcCredential, recognizeGrpcError } from './clients/grpc.js';
import {
  recognizeAxiosError,
  recognizeHttpStatus,
  recognizeRefusedTunnel,
  statusOf,
  wasRedirectedOrResent,
} from './clients/http.js';
import { recognizeKafkaError } from './clients/kafka.js';
import { recognizeMongoError } from './clients/mongodb.js';
import { recognizeMysqlError } from './clients/mysql.js';
import { recognizeNetworkError } from './clients/network.js';
import { recognizeOrmError } from './clients/orms.js';
import { recognizePostgresError } from './clients/postgres.js';
import { recognizeRedisError } from './clients/redis.js';
import { recognizeClientProxyError, recognizePolicyError, recognizePolicyReply } from './clients/remote-policies.js';
import { recognizeStripeError } from './clients/stripe.js';
import { type Failure, maybeDone } from './failure.js';

export { statusOf };

/** The first that knows the error decides. */
const RECOGNIZERS: readonly ((error: unknown) => Failure | undefined)[] = [
  recognizePolicyError,
  recognizePolicyReply,

  // These know better than the status or the socket's code that their errors carry.
  recognizeAwsError,
  recognizeStripeError,
  recognizeGrpcError,
  recognizeMongoError,
  recognizeKafkaError,

  recognizeHttpStatus,
  recognizeNetworkError,
  recognizeRefusedTunnel,
  recognizeAxiosError,
  recognizePostgresError,
  recognizeMysqlError,
  recognizeOrmError,
  recognizeRedisError,
  recognizeClientProxyError,
];

/** What this one error tells, leaving its causes aside; undefined when it tells nothing. */
export function recognize(error: unknown): Failure | undefined {
  if (isMarkedPermanent(error)) return maybeDone('permanent');

  for (const recognizer of RECOGNIZERS) {
    const failure = recognizer(error);
    if (failure) return failure;
  }
  return undefined;
}

/** Whether this one error is a 401 or a 403, or says the same in its client's terms. */
export function isRefusedCredential(error: unknown): boolean {
  if (isMarkedPermanent(error)) return false;
  const status = statusOf(error);
  return status === 401 || status === 403 || isRefusedGrpcCredential(error) || isRefusedAwsCredential(error);
}

function isMarkedPermanent(error: unknown): boolean {
  return propertyOf(error, 'permanent') === true;
}

/** An error speaks of the client's last request. One before it may have had the effect. */
export function hadEarlierRequest(error: unknown): boolean {
  return wasRedirectedOrResent(error) || wasResentByAws(error);
}
