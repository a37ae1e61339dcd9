import { propertyOf } from './causes.js';
import { isRefusedAwsCredential, recognizeAwsError, wasResentByAws } from './clients/aws.js';
import { recognizeClientProxyError } from './clients/client-proxy.js';
import { maybeDone, type Recognizer } from './clients/failures.js';
import { isRefusedGrpcCredential, recognizeGrpcError } from './clients/grpc.js';
import {
  followedRedirect,
  recognizeAxiosError,
  recognizeHttpStatus,
  recognizeRefusedTunnel,
  statusOf,
} from './clients/http.js';
import { recognizeKafkaError } from './clients/kafka.js';
import { recognizeMongoError } from './clients/mongodb.js';
import { recognizeMysqlError } from './clients/mysql.js';
import { recognizeNetworkError } from './clients/network.js';
import { recognizeOrmError } from './clients/orms.js';
import { recognizePolicyError } from './clients/policies.js';
import { recognizePostgresError } from './clients/postgres.js';
import { recognizeRedisError } from './clients/redis.js';
import { recognizePolicyReply } from './clients/remote-policies.js';
import { recognizeStripeError } from './clients/stripe.js';
import type { Failure } from './failure.js';

export { statusOf };

/** The first that knows the error decides. */
const RECOGNIZERS: readonly Recognizer[] = [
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
    if (failure) return hadEarlierRequest(error) ? maybeDone(failure.kind) : failure;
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
function hadEarlierRequest(error: unknown): boolean {
  return followedRedirect(error) || wasResentByAws(error);
}
