import { Controller, Get, Param } from '@nestjs/common';
import { idPipe } from '../id.pipe.js';
import type { ReminderStatus } from './progress.js';
import { ReminderService } from './reminder.service.js';
import { RemindersRepository } from './reminders.repository.js';

@Controller('reminders')
export class RemindersController {
  constructor(
    private readonly reminders: RemindersRepository,
    private readonly service: ReminderService,
  ) {}

  @Get(':id')
  async get(@Param('id', idPipe) id: string): Promise<{ status: ReminderStatus }> {
    const { status } = await this.service.standingOf(await this.reminders.get(id));
    return { status };
  }
}
