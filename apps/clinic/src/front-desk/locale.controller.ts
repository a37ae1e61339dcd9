import { Controller, Get } from '@nestjs/common';
import { Locale } from '../locale/locale.js';

@Controller('front-desk/locale')
export class LocaleController {
  constructor(private readonly locale: Locale) {}

  @Get()
  get(): { country: string; timeZone: string } {
    return { country: this.locale.country, timeZone: this.locale.timeZone };
  }
}
