import { Body, Controller, Get, HttpStatus, Param, Post, Query, Res, UseFilters } from '@nestjs/common';
import type { Response } from 'express';
import * as v from 'valibot';
import { idPipe } from '../id.pipe.js';
import { ReminderService, type ReminderStatus } from '../reminders/reminder.service.js';
import { InvalidRecipientFilter } from '../sms/invalid-recipient.filter.js';
import { type Appointment, AppointmentsRepository } from './appointments.repository.js';
import { type Booking, BookingSchema } from './booking.schema.js';

const MODES = ['direct', 'retry', 'durable'] as const;
const ModeSchema = v.optional(v.picklist(MODES, 'mode: expected direct, retry or durable'), 'durable');
const LimitSchema = v.optional(
  v.message(v.pipe(v.string(), v.regex(/^\d{1,9}$/), v.toNumber()), 'limit: expected a whole number'),
);

interface ReminderView {
  reminderId: string;
  status: ReminderStatus;
}
type AppointmentView = Omit<Appointment, 'reminder'> & ReminderView;

@Controller('appointments')
export class AppointmentsController {
  constructor(
    private readonly appointments: AppointmentsRepository,
    private readonly reminders: ReminderService,
  ) {}

  @Post()
  book(@Body({ schema: BookingSchema }) booking: Booking): Promise<{ id: string }> {
    return this.appointments.book(booking);
  }

  @Get()
  async list(@Query('limit', { schema: LimitSchema }) limit?: number): Promise<AppointmentView[]> {
    const views = [];
    // One at a time, so that a long list does not take every database connection.
    for (const appointment of await this.appointments.latest(limit)) views.push(await this.view(appointment));
    return views;
  }

  @Get(':id')
  async get(@Param('id', idPipe) id: string): Promise<AppointmentView> {
    return this.view(await this.appointments.get(id));
  }

  @Post(':id/reminder')
  @UseFilters(InvalidRecipientFilter)
  async remind(
    @Param('id', idPipe) id: string,
    @Query('mode', { schema: ModeSchema }) mode: (typeof MODES)[number],
    @Res({ passthrough: true }) response: Response,
  ): Promise<ReminderView> {
    const { reminder } = await this.appointments.get(id);
    if (mode === 'durable') {
      await this.reminders.enqueue(reminder.id);
      response.status(HttpStatus.ACCEPTED);
      return { reminderId: reminder.id, status: reminder.state === 'sent' ? 'sent' : 'pending' };
    }
    await (mode === 'retry' ? this.reminders.sendNow(reminder.id) : this.reminders.sendOnce(reminder.id));
    response.status(HttpStatus.OK);
    return { reminderId: reminder.id, status: 'sent' };
  }

  private async view({ reminder, ...appointment }: Appointment): Promise<AppointmentView> {
    return { ...appointment, reminderId: reminder.id, status: await this.reminders.statusOf(reminder) };
  }
}
