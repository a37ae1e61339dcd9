import { Injectable } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import {
  type CountryCode,
  getCountryCallingCode,
  isSupportedCountry,
  parsePhoneNumberFromString,
} from 'libphonenumber-js/max';

/** Made-up American and British numbers, which no numbering plan has and examples use. */
const FICTIONAL_NUMBER = /^\+(1555\d{7}|447700900\d{3})$/;

/** How the clinic's own country writes phone numbers, and what its clocks show. */
@Injectable()
export class Locale {
  readonly country: CountryCode;
  readonly callingCode: string;
  readonly timeZone: string;
  private readonly clock: Intl.DateTimeFormat;

  constructor(config: ConfigService) {
    const country = config.getOrThrow<string>('app.country').toUpperCase();
    if (!isSupportedCountry(country)) throw new Error(`CLINIC_COUNTRY: expected a code such as GB, not "${country}"`);
    this.country = country;
    this.callingCode = getCountryCallingCode(country);
    this.timeZone = config.getOrThrow('app.time-zone');
    this.clock = clockIn(this.timeZone);
  }

  /** The number in its international form, or undefined if it cannot be one. */
  readPhone(typed: string): string | undefined {
    // A number copied from a contact or a web page brings direction marks and odd spaces with it.
    const plain = typed.normalize('NFKC').replace(/[\s\p{Cf}]/gu, '');
    const phone = parsePhoneNumberFromString(plain, { defaultCountry: this.country, extract: false });
    if (!phone || phone.ext) return undefined;
    return phone.isValid() || FICTIONAL_NUMBER.test(phone.number) ? phone.number : undefined;
  }

  formatTime(time: Date): string {
    return `${this.clock.format(time)} (${this.timeZone} time)`;
  }
}

function clockIn(timeZone: string): Intl.DateTimeFormat {
  try {
    return new Intl.DateTimeFormat('en-GB', { dateStyle: 'medium', timeStyle: 'short', timeZone });
  } catch {
    throw new Error(`CLINIC_TIME_ZONE: expected a zone such as Europe/London, not "${timeZone}"`);
  }
}
