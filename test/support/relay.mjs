import { once } from 'node:events';
import { connect, createServer } from 'node:net';

/** Node cannot reset a socket that is already ending: it never closes that one, and then spins when it should exit. */
export function resetSocket(socket) {
  if (socket.writableEnded) socket.destroy();
  else socket.resetAndDestroy();
}

/**
 * A loopback relay in front of the server at `serverUrl`, to make the network misbehave.
 * `silent` accepts and never answers; `delay` holds each new connection back; `mute` drops the server's replies.
 */
export async function startRelay(serverUrl) {
  const url = new URL(serverUrl);
  const serverPort = Number(url.port);
  const clients = new Set();

  const listener = createServer({ noDelay: true }, (client) => {
    relay.accepted++;
    clients.add(client);
    client.on('error', () => {}).on('close', () => clients.delete(client));
    if (relay.silent) client.resume();
    else setTimeout(() => forward(client), relay.delay);
  });

  function forward(client) {
    if (client.destroyed) return;
    const server = connect({ port: serverPort, host: '127.0.0.1', noDelay: true });
    server.on('data', (chunk) => relay.mute || client.write(chunk));
    client.on('close', () => server.destroy()).pipe(server);
    // The end of the pipe pauses the client, whose last bytes would then keep it from closing.
    server.on('error', () => {}).on('close', () => client.resume().end());
  }

  await once(listener.listen(0, '127.0.0.1'), 'listening');
  url.port = listener.address().port;
  const relay = {
    url: url.href,
    silent: false,
    mute: false,
    delay: 0,
    accepted: 0,
    open: () => clients.size,
    /** Ends every connection with a TCP reset. */
    reset: () => clients.forEach(resetSocket),
    /** Ends every connection, and refuses new ones. */
    async close() {
      clients.forEach((client) => client.destroy());
      await new Promise((resolve) => listener.close(resolve));
    },
  };
  return relay;
}
