import * as stores from './clients/data-stores.js';
import { isRefusedGrpcCredential, recognizeGrpcError } from './clients/grpc.js';
import { recognizeHttpError, statusOf, wasRedirectedOrResent } from './clients/http.js';
import { recognizeClientProxyError, recognizePolicyError, recognizePolicyReply } from './clients/remote-policies.js';
import { isRefusedAwsCredential, recognizeAwsError, recognizeStripeError, wasResentByAws } from './clients/sdks.js';
import { maybeDone } from './failure.js';
import { firstOf, fits } from './rules.js';

export { statusOf };

const isMarkedPermanent = fits({ permanent: true });

/** What this one error tells, leaving its causes aside; undefined when it tells nothing. */
export const recognize = firstOf(
  [maybeDone('permanent'), isMarkedPermanent],
  recognizePolicyError,
  recognizePolicyReply,

  // These know better than the status or the socket's code that their errors carry.
  recognizeAwsError,
  recognizeStripeError,
  recognizeGrpcError,
  stores.recognizeMongoError,
  stores.recognizeKafkaError,

  recognizeHttpError,
  stores.recognizePostgresError,
  stores.recognizeMysqlError,
  stores.recognizeOrmError,
  stores.recognizeRedisError,
  recognizeClientProxyError,
);

/** Whether this one error is a 401 or a 403, or says the same in its client's terms. */
export function isRefusedCredential(error: unknown): boolean {
  if (isMarkedPermanent(error)) return false;
  const status = statusOf(error);
  return status === 401 || status === 403 || isRefusedGrpcCredential(error) || isRefusedAwsCredential(error);
}

/** An error speaks of the client's last request. One before it may have had the effect. */
export const hadEarlierRequest = fits([wasRedirectedOrResent, wasResentByAws]);
