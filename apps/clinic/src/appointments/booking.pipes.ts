import { Injectable, type PipeTransform, StandardSchemaValidationPipe } from '@nestjs/common';
import { Locale } from '../locale/locale.js';
import { bookingSchema, changeSchema } from './booking.schema.js';

// These schemas depend on the clinic's country, which `@Body({ schema })` cannot inject.
const validation = new StandardSchemaValidationPipe();

@Injectable()
export class BookingPipe implements PipeTransform {
  constructor(private readonly locale: Locale) {}

  transform(body: unknown): Promise<unknown> {
    return validation.transform(body, { type: 'body', schema: bookingSchema(this.locale) });
  }
}

@Injectable()
export class ChangePipe implements PipeTransform {
  constructor(private readonly locale: Locale) {}

  transform(body: unknown): Promise<unknown> {
    return validation.transform(body, { type: 'body', schema: changeSchema(this.locale) });
  }
}
