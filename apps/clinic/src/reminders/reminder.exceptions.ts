import { ConflictException } from '@nestjs/common';

export class ReminderWithdrawnException extends ConflictException {
  constructor() {
    super('This appointment is over, was cancelled or has just changed, so this text was not sent.');
  }
}

export class ReminderInDoubtException extends ConflictException {
  constructor() {
    super('This text may have arrived already, so it is not sent again. Phone the patient.');
  }
}
