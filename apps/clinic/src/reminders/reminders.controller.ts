import { Controller, Get, Param } from '@nestjs/common';
import { idPipe } from '../id.pipe.js';
import { ReminderService, type ReminderStatus } from './reminder.service.js';
import { RemindersRepository } from './reminders.repository.js';

@Controller('reminders')
export class RemindersController {
  constructor(
    private readonly reminders: RemindersRepository,
    private readonly service: ReminderService,
  ) {}

  @Get(':id')
  async get(@Param('id', idPipe) id: string): Promise<{ status: ReminderStatus }> {
    return { status: await this.service.statusOf(await this.reminders.get(id)) };
  }
}
