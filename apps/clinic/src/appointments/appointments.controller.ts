import {
  Body,
  Controller,
  Get,
  HttpCode,
  HttpStatus,
  Param,
  Patch,
  Post,
  Query,
  Res,
  UseFilters,
} from '@nestjs/common';
import type { Response } from 'express';
import { Idempotent } from 'nestjs-resilience-starter';
import * as v from 'valibot';
import { idPipe } from '../id.pipe.js';
import type { ReminderStatus, Standing } from '../reminders/progress.js';
import { ReminderService } from '../reminders/reminder.service.js';
import { InvalidRecipientFilter } from '../sms/invalid-recipient.filter.js';
import { type Appointment, AppointmentsRepository } from './appointments.repository.js';
import { AppointmentsService } from './appointments.service.js';
import { BookingPipe, ChangePipe } from './booking.pipes.js';
import type { Booking, Change } from './booking.schema.js';
import { type ListQuery, ListSchema } from './list.schema.js';

const MODES = ['direct', 'retry', 'durable'] as const;
const ModeSchema = v.optional(v.picklist(MODES, 'mode: expected direct, retry or durable'), 'durable');

type AppointmentView = Omit<Appointment, 'reminder'> & Standing & { reminderId: string };

@Controller('appointments')
export class AppointmentsController {
  constructor(
    private readonly service: AppointmentsService,
    private readonly appointments: AppointmentsRepository,
    private readonly reminders: ReminderService,
  ) {}

  @Post()
  // With a login, the scope would be the user's id.
  @Idempotent({ scope: 'global', required: false })
  book(@Body(BookingPipe) booking: Booking): Promise<{ id: string }> {
    return this.service.book(booking);
  }

  @Get()
  async list(@Query({ schema: ListSchema }) query: ListQuery): Promise<AppointmentView[]> {
    const views = [];
    // One at a time, so that a long list does not take every database connection.
    for (const appointment of await this.appointments.latest(query)) views.push(await this.view(appointment));
    return views;
  }

  @Get(':id')
  async get(@Param('id', idPipe) id: string): Promise<AppointmentView> {
    return this.view(await this.appointments.get(id));
  }

  @Patch(':id')
  async change(@Param('id', idPipe) id: string, @Body(ChangePipe) change: Change): Promise<AppointmentView> {
    await this.service.change(id, change);
    return this.get(id);
  }

  @Post(':id/cancel')
  @HttpCode(HttpStatus.OK)
  async cancel(@Param('id', idPipe) id: string): Promise<AppointmentView> {
    await this.service.cancel(id);
    return this.get(id);
  }

  @Post(':id/reminder')
  @UseFilters(InvalidRecipientFilter)
  async remind(
    @Param('id', idPipe) id: string,
    @Query('mode', { schema: ModeSchema }) mode: (typeof MODES)[number],
    @Res({ passthrough: true }) response: Response,
  ): Promise<{ reminderId: string; status: ReminderStatus }> {
    const { reminder } = await this.appointments.get(id);
    response.status(mode === 'durable' ? HttpStatus.ACCEPTED : HttpStatus.OK);
    if (reminder.state === 'sent') return { reminderId: reminder.id, status: 'sent' };

    if (mode === 'durable') await this.reminders.enqueue(reminder);
    else await this.reminders.sendInRequest(reminder.id, mode);
    return { reminderId: reminder.id, status: mode === 'durable' ? 'pending' : 'sent' };
  }

  private async view({ reminder, ...appointment }: Appointment): Promise<AppointmentView> {
    return { ...appointment, reminderId: reminder.id, ...(await this.reminders.standingOf(reminder)) };
  }
}
