import { Module } from '@nestjs/common';
import { BreakerController } from './breaker.controller.js';
import { LocaleController } from './locale.controller.js';
import { SimulatorController } from './simulator.controller.js';

/** What the page in public/ needs beyond the clinic's API. */
@Module({
  controllers: [
    BreakerController,
    LocaleController,
    ...(process.env.SMS_SIMULATOR === 'true' ? [SimulatorController] : []),
  ],
})
export class FrontDeskModule {}
