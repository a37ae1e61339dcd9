import { createServer, type IncomingMessage, type Server } from 'node:http';
import { json } from 'node:stream/consumers';
import * as v from 'valibot';
import type { Reply, Simulator } from './simulator.js';

const MessageSchema = v.object({ to: v.string(), text: v.string() });
const LARGEST_BODY = 100_000;

export function serve(simulator: Simulator): Server {
  return createServer((request, response) => {
    void route(simulator, request)
      .catch(badRequest)
      .then((reply) => {
        if (!reply) return response.destroy();
        response.writeHead(reply.status, { 'content-type': 'application/json', ...reply.headers });
        return response.end(JSON.stringify(reply.body));
      });
  });
}

async function route(simulator: Simulator, request: IncomingMessage): Promise<Reply | undefined> {
  if (Number(request.headers['content-length']) > LARGEST_BODY) {
    return { status: 413, body: { error: `A body may have ${LARGEST_BODY} bytes.` } };
  }
  switch (`${request.method} ${request.url}`) {
    case 'POST /messages': {
      const { to, text } = v.parse(MessageSchema, await json(request));
      return simulator.send(to, text, request.headersDistinct['idempotency-key']?.[0]);
    }
    case 'PUT /simulator':
      simulator.switchTo(await json(request));
      return stateOf(simulator);
    case 'GET /simulator':
      return stateOf(simulator);
    default:
      return { status: 404, body: { error: 'Try POST /messages, or GET or PUT /simulator.' } };
  }
}

function stateOf({ fault, calls, phones }: Simulator): Reply {
  return { status: 200, body: { fault, calls, phones } };
}

function badRequest(error: Error): Reply {
  return { status: 400, body: { error: v.isValiError(error) ? v.summarize(error.issues) : error.message } };
}
