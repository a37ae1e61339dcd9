import type { Server } from 'node:http';
import type { Http2Session } from 'node:http2';
import type { Socket } from 'node:net';

/** The connections of the app's server, HTTP/1 or HTTP/2. Nest waits for all of them as it closes that. */
export class Connections {
  private readonly sockets = new Set<Socket>();
  private readonly sessions = new Set<Http2Session>();

  constructor(private readonly server: Partial<Server>) {
    server.on?.('connection', (socket: Socket) => keepUntilClosed(this.sockets, socket));
    server.on?.('session', (session: Http2Session) => keepUntilClosed(this.sessions, session));
  }

  get isListening(): boolean {
    return this.server.listening === true;
  }

  /** A busy keep-alive client would otherwise stay until the end, and then lose a request. */
  endKeepAlive(): void {
    this.server.prependListener?.('request', (_request, response) => (response.shouldKeepAlive = false));
  }

  /** Sends each HTTP/2 client a GOAWAY. Its running streams go on. */
  closeSessions(): void {
    for (const session of this.sessions) session.close();
  }

  /** Closes the idle ones once the server has stopped listening, and all once the grace is over. */
  sweep(graceOver: AbortSignal): void {
    if (graceOver.aborted) {
      for (const connection of [...this.sessions, ...this.sockets]) connection.destroy();
    } else if (!this.isListening) {
      this.server.closeIdleConnections?.();
      this.closeSessions();
    }
  }
}

function keepUntilClosed<T extends Socket | Http2Session>(open: Set<T>, connection: T): void {
  open.add(connection);
  connection.once('close', () => open.delete(connection));
}
