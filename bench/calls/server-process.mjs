import { fork } from 'node:child_process';
import { once } from 'node:events';

/** Starts a server that sends its URL, and then answers each message with one figure. */
export async function startServerProcess(file, ...args) {
  const child = fork(new URL(file, import.meta.url), args);
  const answer = async () => (await once(child, 'message'))[0];
  const url = await answer();
  function ask() {
    child.send('figure');
    return answer();
  }
  return { url, ask, stop: () => child.kill() };
}

/** The other side: listens, and answers with `readFigure()`. It ends when its parent does. */
export async function serve(app, readFigure) {
  await app.listen(0, '127.0.0.1');
  process.on('message', () => process.send(readFigure()));
  process.on('disconnect', () => process.exit());
  process.send(await app.getUrl());
}
