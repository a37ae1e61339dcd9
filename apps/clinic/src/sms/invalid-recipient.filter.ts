import { type ArgumentsHost, Catch, UnprocessableEntityException } from '@nestjs/common';
import { BaseExceptionFilter } from '@nestjs/core';
import { InvalidRecipientException } from './sms.exceptions.js';

@Catch(InvalidRecipientException)
export class InvalidRecipientFilter extends BaseExceptionFilter {
  override catch(error: InvalidRecipientException, host: ArgumentsHost): void {
    super.catch(new UnprocessableEntityException(error.message), host);
  }
}
