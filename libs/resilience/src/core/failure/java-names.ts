import type { FailureKind } from './failure.js';
import { recognize, statusOf } from './shapes.js';

type Test = (error: unknown) => boolean;

function ofKind(...kinds: FailureKind[]): Test {
  return (error) => kinds.some((kind) => kind === recognize(error)?.kind);
}

/** The Java exceptions that Spring configs list most, as the Node errors that mean the same. */
export const JAVA_NAMES: Readonly<Record<string, Test>> = {
  'java.net.ConnectException': ofKind('connect'),
  'java.net.SocketTimeoutException': ofKind('socket-timeout'),
  'java.io.IOException': ofKind('connect', 'connection-lost', 'socket-timeout'),
  'java.util.concurrent.TimeoutException': ofKind('timeout', 'socket-timeout'),
  'org.springframework.dao.TransientDataAccessException': ofKind('database'),
  'org.springframework.web.client.HttpServerErrorException': (error) => (statusOf(error) ?? 0) >= 500,
};

/** The test for a Java name, written with or without its package. */
export function javaTest(name: string): Test | undefined {
  return Object.entries(JAVA_NAMES).find(([full]) => full === name || full.endsWith(`.${name}`))?.[1];
}
