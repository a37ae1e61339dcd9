import { Controller, Get } from '@nestjs/common';
import { type Call, CallListService } from './call-list.service.js';

@Controller('call-list')
export class CallListController {
  constructor(private readonly calls: CallListService) {}

  @Get()
  get(): Promise<Call[]> {
    return this.calls.stillToCall();
  }
}
