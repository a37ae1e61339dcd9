import { BadGatewayException, BadRequestException, Body, Controller, Get, Put } from '@nestjs/common';
import { classify, type HttpClient, InjectHttpClient } from 'nestjs-resilience-starter';

/** Passes the page's fault switch on to the simulated provider. */
@Controller('front-desk/simulator')
export class SimulatorController {
  constructor(@InjectHttpClient('sms') private readonly http: HttpClient) {}

  @Get()
  get(): Promise<unknown> {
    return this.forward({ method: 'GET' });
  }

  @Put()
  switchTo(@Body() fault: unknown): Promise<unknown> {
    return this.forward({ method: 'PUT', body: JSON.stringify(fault) });
  }

  private async forward(init: RequestInit): Promise<unknown> {
    try {
      return await (await this.http.fetch('/simulator', init)).json();
    } catch (cause) {
      if (classify(cause).permanent) throw new BadRequestException('The simulator has no such fault.');
      throw new BadGatewayException('The simulator does not answer.', { cause });
    }
  }
}
