import { describe, expect, it } from '@jest/globals';
import { failureOf } from '../classify.js';
import { recognize } from '../shapes.js';

describe("the error of Nest's ClientProxy", () => {
  it.each([
    ['a closed connection', 'connection-lost', true, new Error('Connection closed')],
    ['a call while it reconnects', 'connect', false, 'Error: Connection lost. Trying to reconnect...'],
    ['a handler that threw', 'server', true, { status: 'error', message: 'Internal server error' }],
  ])('%s is %s; may have happened: %s', (_what, kind, mayHaveHappened, error) => {
    expect(failureOf(error)).toEqual({ kind, mayHaveHappened });
  });

  it.each([{ status: 'error', message: 'No such account' }, { message: 'Internal server error' }])(
    '%j tells nothing',
    (error) => {
      expect(recognize(error)).toBeUndefined();
    },
  );
});
