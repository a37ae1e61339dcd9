import type { ServerResponse } from 'node:http';
import type { ExecutionContext } from '@nestjs/common';

/** Node's own response: Express extends it, and Fastify holds it. */
export function rawResponse(context: ExecutionContext): ServerResponse {
  const response = context.getArgByIndex<ServerResponse & { raw?: ServerResponse }>(1);
  return response.raw ?? response;
}
