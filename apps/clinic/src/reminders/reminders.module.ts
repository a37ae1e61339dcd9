import { Module } from '@nestjs/common';
import { DatabaseModule } from '../database/database.module.js';
import { SmsClient } from '../sms/sms.client.js';
import { ReminderSender } from './reminder.sender.js';
import { ReminderService } from './reminder.service.js';
import { RemindersController } from './reminders.controller.js';
import { RemindersRepository } from './reminders.repository.js';

@Module({
  imports: [DatabaseModule],
  controllers: [RemindersController],
  providers: [ReminderService, ReminderSender, RemindersRepository, SmsClient],
  exports: [ReminderService],
})
export class RemindersModule {}
