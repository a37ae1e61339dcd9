import { createHash } from 'node:crypto';
import type { IncomingMessage } from 'node:http';
import { BadRequestException, UnsupportedMediaTypeException } from '@nestjs/common';
import type { IdempotentOptions } from './idempotent.decorator.js';

const VALID_KEY = /^[\x20-\x7e]{1,255}$/;

/** Express's request, or Fastify's. */
export interface Request extends IncomingMessage {
  readonly originalUrl?: string;
  readonly body?: unknown;
  /** What `@HostParam` reads, such as a tenant. */
  readonly hosts?: object;
  readonly raw?: IncomingMessage;
  readonly route?: { readonly path: string };
  readonly routeOptions?: { readonly url: string };
}

/** Both are digests, so the store holds neither a key, nor a caller's id, nor a request. */
export interface KeyedRequest {
  readonly id: string;
  readonly fingerprint: string;
}

/** Throws the 4xx for a request that cannot be told from others. */
export async function identify(request: Request, service: string, { scope }: IdempotentOptions): Promise<KeyedRequest> {
  const key = keyOf(request);
  const caller = scope === 'global' ? '' : checkedCaller(await scope(request));
  const route = request.routeOptions?.url ?? request.route?.path;
  return {
    id: digest([service, request.method, route, request.hosts ?? {}, caller, key]),
    fingerprint: digest([key, request.originalUrl ?? request.url, parsedBodyOf(request)]),
  };
}

function keyOf({ headers }: Request): string {
  const header = headers['idempotency-key'];
  if (header === undefined) throw new BadRequestException('This route needs an Idempotency-Key header.');
  // The IETF's draft quotes the key, and Stripe does not.
  const key = String(header).replace(/^"(.*)"$/, '$1');
  if (VALID_KEY.test(key)) return key;
  throw new BadRequestException('An Idempotency-Key has 1 to 255 printable ASCII characters.');
}

/** Callers with no id, or with an object for one, would all share their keys. */
function checkedCaller(id: unknown): string {
  const isId = typeof id === 'string' ? id.trim() !== '' : Number.isFinite(id) || typeof id === 'bigint';
  if (isId) return String(id);
  throw new BadRequestException('The request names no caller that its Idempotency-Key could belong to.');
}

/** A body that is still unread, such as an upload, cannot be compared: another one would get the first one's answer. */
function parsedBodyOf(request: Request): unknown {
  const { 'content-length': length, 'transfer-encoding': encoding, 'content-type': type = '' } = request.headers;
  const hasUnreadBody = !(request.raw ?? request).readableEnded && (Number(length) > 0 || encoding !== undefined);
  if (!hasUnreadBody && !/^multipart\//i.test(type)) return request.body;
  throw new UnsupportedMediaTypeException('An idempotent route takes only a body that is parsed first, such as JSON.');
}

function digest(parts: unknown[]): string {
  return createHash('sha256').update(JSON.stringify(parts, canonical)).digest('hex');
}

/** A client that builds its body again may order the fields otherwise. */
function canonical(_name: string, value: unknown): unknown {
  if (typeof value === 'bigint') return String(value);
  if (typeof value !== 'object' || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([one], [other]) => (one < other ? -1 : 1)));
}
