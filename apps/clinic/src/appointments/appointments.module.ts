import { Module } from '@nestjs/common';
import { DatabaseModule } from '../database/database.module.js';
import { RemindersModule } from '../reminders/reminders.module.js';
import { AppointmentsController } from './appointments.controller.js';
import { AppointmentsRepository } from './appointments.repository.js';

@Module({
  imports: [DatabaseModule, RemindersModule],
  controllers: [AppointmentsController],
  providers: [AppointmentsRepository],
})
export class AppointmentsModule {}
