import { ConflictException } from '@nestjs/common';

export class ReminderWithdrawnException extends ConflictException {
  constructor() {
    super('This appointment is over, was cancelled or has just changed, so this text was not sent.');
  }
}
