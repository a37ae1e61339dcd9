import { Controller, Get, HttpCode, HttpStatus, Param, Post } from '@nestjs/common';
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

  /** By the reminder's id, which a move changes: a call about the old time does not count for the new one. */
  @Post(':id/phoned')
  @HttpCode(HttpStatus.OK)
  async phoned(@Param('id', idPipe) id: string): Promise<{ phonedAt: Date | null }> {
    const { phonedAt } = await this.service.markPhoned(id);
    return { phonedAt };
  }
}
