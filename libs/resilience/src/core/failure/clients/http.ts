import { propertyOf } from '../causes.js';
import type { Failure } from '../failure.js';
import { maybeDone, noEffect } from './failures.js';
import { recognizeNetworkError } from './network.js';
import { recognizePolicyError } from './policies.js';

/** The HTTP error status that this one error carries, if any. */
export function statusOf(error: unknown): number | undefined {
  const response = propertyOf(error, 'response');
  const candidates = [
    propertyOf(error, 'status'),
    propertyOf(error, 'statusCode'),
    propertyOf(response, 'status'),
    propertyOf(response, 'statusCode'),
    // The AWS SDK's place for it.
    propertyOf(propertyOf(error, '$metadata'), 'httpStatusCode'),
  ];
  return candidates.find(isErrorStatus);
}

function isErrorStatus(status: unknown): status is number {
  return typeof status === 'number' && status >= 400 && status < 600;
}

/** Any error that carries an HTTP status. */
export function recognizeHttpStatus(error: unknown): Failure | undefined {
  const status = statusOf(error);
  if (status === undefined) return undefined;
  if (status === 429) return noEffect('throttled');
  if (status === 408) return maybeDone('timeout');
  if (status === 501) return maybeDone('other');
  return maybeDone(status < 500 ? 'permanent' : 'server');
}

/** undici's report of a proxy that would not open a tunnel, so that nothing was sent. */
export function recognizeRefusedTunnel(error: unknown): Failure | undefined {
  const message = propertyOf(error, 'message');
  if (propertyOf(error, 'code') !== 'UND_ERR_ABORTED' || typeof message !== 'string') return undefined;
  if (message.startsWith('Proxy response (5')) return noEffect('connect');
  return message.startsWith('Proxy response (') ? noEffect('other') : undefined;
}

/** What axios reports in words of its own. */
export function recognizeAxiosError(error: unknown): Failure | undefined {
  if (propertyOf(error, 'message') === 'stream has been aborted') return maybeDone('connection-lost');
  if (propertyOf(error, 'code') !== 'ERR_CANCELED') return undefined;

  // Every abort is a cancellation to axios. Only the signal knows that it was a timeout.
  const signal = propertyOf(propertyOf(error, 'config'), 'signal');
  const reason = { name: propertyOf(propertyOf(signal, 'reason'), 'name') };
  return recognizePolicyError(reason) ?? recognizeNetworkError(reason);
}

/** A refusal that comes after a redirect says nothing of the first request, which was answered. */
export function followedRedirect(error: unknown): boolean {
  // axios gives its own wrapper until there is a response, and Node's request from then on.
  const request = propertyOf(error, 'request');
  const axiosRequest = propertyOf(request, '_redirectable') ?? request;
  return (
    propertyOf(error, 'redirected') === true ||
    propertyOf(propertyOf(error, 'response'), 'redirected') === true ||
    propertyOf(axiosRequest, '_isRedirect') === true
  );
}
