import { Injectable } from '@nestjs/common';
import {
  CircuitBreaker,
  type HttpClient,
  HttpStatusError,
  InjectHttpClient,
  TimeLimit,
} from 'nestjs-resilience-starter';
import { InvalidRecipientException, SmsUnavailableException } from './sms.exceptions.js';

@Injectable()
export class SmsClient {
  constructor(@InjectHttpClient('sms') private readonly http: HttpClient) {}

  @CircuitBreaker('sms')
  @TimeLimit({ name: 'sms', duration: '3s' })
  async send(to: string, text: string, idempotencyKey: string): Promise<void> {
    try {
      const response = await this.http.fetch('/messages', {
        method: 'POST',
        headers: { 'Content-Type': 'application/json', 'Idempotency-Key': idempotencyKey },
        body: JSON.stringify({ to, text }),
      });
      await response.body?.cancel();
    } catch (error) {
      throw blamesRecipient(error) ? new InvalidRecipientException(error) : new SmsUnavailableException(error);
    }
  }
}

/** A bad credential, a timeout or a rate limit is no fault of the number. */
function blamesRecipient(error: unknown): boolean {
  return error instanceof HttpStatusError && error.status < 500 && ![401, 403, 408, 429].includes(error.status);
}
