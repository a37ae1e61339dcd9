import { fileURLToPath } from 'node:url';
import { Module, StandardSchemaValidationPipe } from '@nestjs/common';
import { ConfigModule } from '@nestjs/config';
import { APP_PIPE } from '@nestjs/core';
import { applicationYaml, ResilienceModule } from 'nestjs-resilience-starter';
import { AppointmentsModule } from './appointments/appointments.module.js';
import { CallListModule } from './call-list/call-list.module.js';
import { FrontDeskModule } from './front-desk/front-desk.module.js';
import { LocaleModule } from './locale/locale.module.js';
import { classifySmsError } from './sms/sms.exceptions.js';

// A service that starts in its own folder can leave `file` out.
const file = process.env.CONFIG_FILE ?? fileURLToPath(new URL('../application.yaml', import.meta.url));

// A clinic that names no zone is in the machine's.
process.env.CLINIC_TIME_ZONE ??= Intl.DateTimeFormat().resolvedOptions().timeZone;

@Module({
  imports: [
    ConfigModule.forRoot({ isGlobal: true, load: [applicationYaml({ file })] }),
    ResilienceModule.forRoot({ file, classifiers: [classifySmsError] }),
    LocaleModule,
    AppointmentsModule,
    CallListModule,
    FrontDeskModule,
  ],
  providers: [{ provide: APP_PIPE, useClass: StandardSchemaValidationPipe }],
})
export class AppModule {}
