import { connect } from 'node:net';

const OUTCOMES = { 200: 'served', 503: 'refused' };

/** HTTP/1.1 on bare sockets, so that making the load takes far less CPU than serving it. */
export class Client {
  /** The one that was used last is used next, as in Node's own agent. */
  idle = [];

  constructor(port, { keepAlive = true, patienceMs = 1000 } = {}) {
    Object.assign(this, { port, keepAlive, patienceMs });
  }

  /** Opens connections ahead of the load, as a proxy in front of the service would hold them. */
  async open(count) {
    const sockets = [];
    for (let n = 0; n < count; n++) {
      await this.get('/health/live');
      sockets.push(...this.idle.splice(0));
    }
    this.idle = sockets;
  }

  /** Never rejects. The client's patience, and the latency, count from `dueAt`, so that a late start hides nothing. */
  get(path, dueAt = performance.now()) {
    return new Promise((resolve) => {
      const socket = this.takeSocket();
      const finish = (outcome) => {
        clearTimeout(timer);
        socket.off('data', read).off('close', giveUp);
        this.release(socket, outcome);
        resolve({ path, outcome, dueAt, endedAt: performance.now() });
      };
      const giveUp = () => finish('unanswered');
      const timer = setTimeout(giveUp, dueAt + this.patienceMs - performance.now());

      let received = '';
      const read = (chunk) => {
        received += chunk.toString('latin1');
        if (isWhole(received)) finish(OUTCOMES[received.slice(9, 12)] ?? 'unanswered');
      };
      socket.on('data', read).on('close', giveUp);
      socket.write(`GET ${path} HTTP/1.1\r\nHost: bench\r\n${this.keepAlive ? '' : 'Connection: close\r\n'}\r\n`);
    });
  }

  close() {
    for (const socket of this.idle.splice(0)) socket.destroy();
  }

  takeSocket() {
    while (this.idle.length > 0) {
      const socket = this.idle.pop();
      if (socket.writable) return socket;
    }
    // An error is followed by `close`, which ends the request.
    return connect({ port: this.port, host: '127.0.0.1', noDelay: true }).on('error', () => {});
  }

  release(socket, outcome) {
    if (this.keepAlive && outcome !== 'unanswered') this.idle.push(socket);
    else socket.destroy();
  }
}

function isWhole(response) {
  const headEnd = response.indexOf('\r\n\r\n');
  if (headEnd < 0) return false;
  const length = /content-length: (\d+)/i.exec(response)?.[1];
  return length === undefined ? response.endsWith('0\r\n\r\n') : response.length >= headEnd + 4 + Number(length);
}
