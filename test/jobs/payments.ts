import { Inject, Injectable } from '@nestjs/common';
import { currentAttempt, Retryable } from 'nestjs-resilience-starter';
import { Job } from 'nestjs-resilience-starter/jobs';
import { serve } from '../support/http-server.js';

const QUICKLY = { retries: 2, delay: 10, multiplier: 1 };

async function post(url: string) {
  const response = await fetch(url, { method: 'POST', signal: currentAttempt()!.signal });
  await response.text();
  if (!response.ok) throw Object.assign(new Error('declined'), { status: response.status, headers: response.headers });
}

@Injectable()
export class Bank {
  @Retryable({ idempotent: false, delay: 0 })
  charge(url: string) {
    return post(url);
  }
}

/** Each job charges at the URL that it is given. */
@Injectable()
export class Payments {
  /** What a job does with its call to the bank. */
  around: (charge: () => Promise<void>) => unknown = (charge) => charge();

  constructor(@Inject(Bank) private readonly bank: Bank) {}

  @Job({ ...QUICKLY, idempotent: false })
  once(url: string) {
    return post(url);
  }

  @Job({ retries: 0 })
  withoutRetries(url: string) {
    return post(url);
  }

  @Job(QUICKLY)
  plain(url: string) {
    return this.chargeAtBank(url);
  }

  @Job({ ...QUICKLY, type: 'checks-first', idempotent: true })
  checksFirst(url: string) {
    return this.chargeAtBank(url);
  }

  @Job({ ...QUICKLY, idempotent: false })
  onceAtBank(url: string) {
    return this.chargeAtBank(url);
  }

  private async chargeAtBank(url: string) {
    await this.around(() => this.bank.charge(url));
  }
}

export const PAYMENTS = { providers: [Bank, Payments] };

/** A provider that gives each answer in turn, and then 200. But for a 429, it has taken the charge by then. */
export async function startProvider(...answers: (number | 'drop' | 'hang')[]) {
  const provider = { charges: 0, url: '' };
  const { url } = await serve((_request, response) => {
    const answer = answers.shift() ?? 200;
    if (answer !== 429) provider.charges++;
    if (answer === 'drop') response.destroy();
    else if (answer !== 'hang') response.writeHead(answer, { 'retry-after': '0' }).end();
  });
  return Object.assign(provider, { url });
}

export const outcomesOf = ({ history }: any) => history.map(({ outcome }) => outcome);
