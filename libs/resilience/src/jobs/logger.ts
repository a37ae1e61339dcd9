import { Logger } from '@nestjs/common';

export const logger = new Logger('Jobs');

/** Never rationed, since it is the record of who did what. */
export function logAction(what: string, by: string | undefined): void {
  logger.log(`${what}, by ${by === undefined ? 'the app' : JSON.stringify(by)}`);
}
