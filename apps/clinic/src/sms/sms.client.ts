import { Injectable } from '@nestjs/common';
import { ConfigService } from '@nestjs/config';
import { CircuitBreaker, type HttpClient, InjectHttpClient, TimeLimit } from 'nestjs-resilience-starter';

@Injectable()
export class SmsClient {
  /** Whether the provider drops a repeat that has the same idempotency key. */
  readonly takesKey: boolean;

  constructor(
    @InjectHttpClient('sms') private readonly http: HttpClient,
    config: ConfigService,
  ) {
    this.takesKey = config.getOrThrow('app.sms.takes-key');
  }

  /** Without the key, no retry repeats a POST that may have arrived. */
  @CircuitBreaker('sms')
  @TimeLimit({ name: 'sms', duration: '3s' })
  async send(to: string, text: string, idempotencyKey: string): Promise<void> {
    const response = await this.http.fetch('/messages', {
      method: 'POST',
      headers: { 'Content-Type': 'application/json', ...(this.takesKey && { 'Idempotency-Key': idempotencyKey }) },
      body: JSON.stringify({ to, text }),
    });
    await response.body?.cancel();
  }
}
