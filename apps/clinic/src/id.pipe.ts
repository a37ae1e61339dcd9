import { NotFoundException, ParseUUIDPipe } from '@nestjs/common';

/** An id that is no UUID is as unknown as any other. */
export const idPipe = new ParseUUIDPipe({ exceptionFactory: () => new NotFoundException('Nothing has this id.') });
