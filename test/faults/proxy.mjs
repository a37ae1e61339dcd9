import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { resetSocket } from '../support/relay.mjs';

/** For Redis, as a command: the check of rights names it too, as an argument. */
const WAITS_FOR_JOBS = /LISTEN bullmq_jobs|\*\d+\r\n\$8\r\nbzpopmin/i;

/** A loopback proxy in front of `server`, which does to connections what networks do. */
export async function startProxy(server) {
  const links = new Set();
  let targetPort = server.port;
  let isStalled = false;

  const listener = createServer({ noDelay: true, allowHalfOpen: true }, (client) => {
    const upstream = connect({ port: targetPort, host: '127.0.0.1', noDelay: true, allowHalfOpen: true });
    const link = { client, upstream, isSilent: false, losesReplies: false, waitsForJobs: false };
    links.add(link);
    client.on('data', (bytes) => (link.waitsForJobs ||= WAITS_FOR_JOBS.test(bytes.toString('latin1'))));
    forward(link, client, upstream, () => link.isSilent);
    forward(link, upstream, client, () => link.isSilent || link.losesReplies);
    if (isStalled) pause(link);
  });

  function forward(link, from, to, isLost) {
    from.on('data', (bytes) => isLost() || to.write(bytes));
    from.on('end', () => link.isSilent || to.end());
    from.on('error', () => {});
    from.on('close', () => {
      // On a silent link, neither end learns that the other has gone.
      if (link.isSilent) return;
      to.destroy();
      links.delete(link);
    });
  }

  function pause({ client, upstream }) {
    client.pause();
    upstream.pause();
  }

  function reset() {
    for (const { client, upstream } of links) {
      resetSocket(client);
      upstream.destroy();
    }
    links.clear();
  }

  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const { port } = listener.address();
  return {
    url: server.url.replace(`:${server.port}`, `:${port}`),
    /** Ends every connection with a TCP reset. */
    reset,
    /** Holds every byte, on new connections too, until `resume`. */
    stall() {
      isStalled = true;
      links.forEach(pause);
    },
    resume() {
      isStalled = false;
      for (const { client, upstream } of links) {
        client.resume();
        upstream.resume();
      }
    },
    /** The connections that are open now carry nothing more, ever, and stay open. New ones work. */
    silence(which = () => true) {
      for (const link of links) link.isSilent ||= which(link);
    },
    /** The server goes on hearing the connections that are open now, but is not heard. */
    loseReplies() {
      for (const link of links) link.losesReplies = true;
    },
    /** New connections go to another server, as after a change of DNS. Open ones stay where they are. */
    redirect(other) {
      targetPort = other.port;
    },
    /** How many working connections wait for jobs. */
    listeners: () => [...links].filter((link) => link.waitsForJobs && !link.isSilent).length,
    close() {
      listener.close();
      reset();
    },
  };
}
