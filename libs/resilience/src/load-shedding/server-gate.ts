import type { EventEmitter } from 'node:events';
import type { IncomingMessage, ServerResponse } from 'node:http';
import type { Admission } from './admission.js';
import { type Destination, HeldRequest } from './held-request.js';
import type { RequestPaths } from './request-paths.js';

/** Stands between a server and all who listen for its requests: the framework, its middleware, and tracers. */
export class ServerGate implements Destination {
  private readonly emit: EventEmitter['emit'];

  constructor(
    private readonly server: EventEmitter,
    private readonly admission: Admission,
    private readonly paths: RequestPaths,
    private readonly shutdownBegun: AbortSignal,
  ) {
    this.emit = server.emit.bind(server);
  }

  get isShuttingDown(): boolean {
    return this.shutdownBegun.aborted;
  }

  /** A listener could not keep a request from the other listeners, so this takes the place of `emit`. */
  install(): void {
    this.server.on('connection', () => this.admission.noteConnection());
    this.server.emit = (event: string | symbol, ...args: unknown[]): boolean => {
      if (event !== 'request') return this.emit(event, ...args);
      this.receive(args[0] as IncomingMessage, args[1] as ServerResponse);
      return true;
    };
  }

  serve(request: IncomingMessage, response: ServerResponse): void {
    response.on('close', this.admission.noteEnded);
    this.emit('request', request, response);
  }

  private receive(request: IncomingMessage, response: ServerResponse): void {
    const rank = this.paths.rankOf(request.url ?? '');
    if (rank === 'exempt') this.emit('request', request, response);
    else if (this.admission.admitsAtOnce(rank)) this.serve(request, response);
    else this.admission.enqueue(new HeldRequest(rank, request, response, this));
  }
}
