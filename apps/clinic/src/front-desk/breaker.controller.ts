import { Controller, Get } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { CircuitBreakerRegistry, type CircuitState, parseDuration, ResilienceEvents } from 'nestjs-resilience-starter';

const WAIT = 'resilience.circuit-breaker.instances.sms.wait-duration-in-open-state';

@Controller('front-desk/breaker')
export class BreakerController {
  private nextTryAt = 0;

  constructor(
    private readonly breakers: CircuitBreakerRegistry,
    config: ConfigService,
    { events$ }: ResilienceEvents,
  ) {
    events$.subscribe((event) => {
      if (event.type !== 'circuit-state' || event.name !== 'sms') return;
      this.nextTryAt = event.to === 'open' ? Date.now() + parseDuration(config.getOrThrow(WAIT))! : 0;
    });
  }

  @Get()
  get(): { state: CircuitState; failureRate: number; nextTryInMs: number } {
    const { state, rates } = this.breakers.get('sms');
    return { state, failureRate: rates.failureRate, nextTryInMs: Math.max(this.nextTryAt - Date.now(), 0) };
  }
}
