import { Controller, Get } from '@nestjs/common';
import { CircuitBreakerRegistry, type CircuitState } from 'nestjs-resilience-starter';

@Controller('front-desk/breaker')
export class BreakerController {
  constructor(private readonly breakers: CircuitBreakerRegistry) {}

  @Get()
  get(): { state: CircuitState; failureRate: number; nextTryInMs: number } {
    const { state, rates, retryAfterMs } = this.breakers.get('sms');
    return { state, failureRate: rates.failureRate, nextTryInMs: retryAfterMs };
  }
}
