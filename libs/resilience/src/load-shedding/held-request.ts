import { AsyncResource } from 'node:async_hooks';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Priority, WaitingRequest } from './request-queue.js';

const BODY = JSON.stringify({ statusCode: 503, message: 'Service Unavailable' });
const HEADERS = { 'Content-Type': 'application/json; charset=utf-8', 'Content-Length': BODY.length, 'Retry-After': 1 };

/** Where a request goes when its wait is over. */
export interface Destination {
  readonly isShuttingDown: boolean;
  serve(request: IncomingMessage, response: ServerResponse): void;
}

/** An HTTP request that is kept from the app. Its body stays unread, so TCP holds back a large one. */
export class HeldRequest implements WaitingRequest {
  /** Without its own, it would start in the async context of another client's request. */
  private readonly context = new AsyncResource('HeldRequest');

  constructor(
    readonly priority: Priority,
    private readonly request: IncomingMessage,
    private readonly response: ServerResponse,
    private readonly destination: Destination,
  ) {}

  get isAbandoned(): boolean {
    const { socket, httpVersionMajor } = this.request;
    // Under HTTP/2 the socket stands for the stream, which for a HEAD is never writable.
    return httpVersionMajor === 2 ? socket.destroyed : !socket.writable;
  }

  start(): void {
    this.context.runInAsyncScope(() => this.destination.serve(this.request, this.response));
  }

  /** The connection stays open, since a new one would cost more than the refusal. */
  refuse(): void {
    if (this.destination.isShuttingDown) this.response.shouldKeepAlive = false;
    this.response.writeHead(503, HEADERS);
    this.response.end(BODY);
  }
}
