import { AsyncResource } from 'node:async_hooks';
import { Readable } from 'node:stream';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import {
  BadRequestException,
  Body,
  Controller,
  HttpCode,
  Inject,
  Param,
  Post,
  Res,
  StreamableFile,
  UseGuards,
  UseInterceptors,
} from '@nestjs/common';
import { ConcurrencyLimit, Idempotent, RateLimit, Retryable } from 'nestjs-resilience-starter';
import { defer, finalize, map, Observable, timeout } from 'rxjs';
import { bootApp } from '../support/boot.js';

export class Bank {
  runs = 0;
  /** What the handler does. */
  work: () => unknown = () => ({ id: this.runs });

  async run() {
    this.runs++;
    return this.work();
  }

  @Retryable({ idempotent: false, maxRetries: 0 })
  async charge(provider: () => unknown) {
    return provider();
  }

  /** Has the handler wait. Gives the function that lets it go on. */
  hold(): () => void {
    const { work } = this;
    let release;
    const released = new Promise((resolve) => (release = resolve));
    this.work = () => released.then(work);
    return release;
  }
}

const byCustomer = { scope: ({ customer, headers }) => (headers['x-slow-scope'] ? sleep(350, customer) : customer) };
const signIn = {
  canActivate(context) {
    const request = context.switchToHttp().getRequest();
    request.customer = request.headers['x-customer'];
    return request.customer !== 'banned' && !request.headers['x-signed-out'];
  },
};
const validate = {
  async transform(body) {
    if (body?.cents < 0) throw new BadRequestException('cents must be positive');
    if (body?.slowPipe) await new Promise((resolve) => setTimeout(resolve, 150));
    return body;
  },
};
const hideCard = { intercept: (_context, next) => next.handle().pipe(map(({ id }) => ({ data: { id } }))) };
const giveUpEarly = { intercept: (_context, next) => next.handle().pipe(timeout(50)) };

const outsideAnyRequest = AsyncResource.bind((work) => work());
const loseContext = { intercept: (_context, next) => outsideAnyRequest(() => next.handle()) };

/** Each request is started by the end of the one before it, and so in that one's async context. */
export const waiting: (() => void)[] = [];
const oneAtATime = {
  intercept: (_context, next) =>
    new Observable((subscriber) => {
      const startNext = () => (waiting.shift(), waiting[0]?.());
      waiting.push(() => next.handle().pipe(finalize(startNext)).subscribe(subscriber));
      if (waiting.length === 1) waiting[0]();
    }),
};

@Controller()
@UseGuards(signIn)
export class Payments {
  constructor(@Inject(Bank) private readonly bank: Bank) {}

  @Post('accounts/:account/payments')
  @Idempotent(byCustomer)
  pay(@Param('account') _account, @Body(validate) _body, @Res({ passthrough: true }) response) {
    response.header('Location', `/payments/${this.bank.runs + 1}`);
    response.header('Set-Cookie', 'session=first');
    return this.bank.run();
  }

  @Idempotent({ scope: 'global', required: false })
  @Post('refunds')
  @HttpCode(202)
  @UseInterceptors(hideCard)
  refund() {
    return defer(() => this.bank.run());
  }

  @Post('limited-outside')
  @RateLimit({ limit: 1, period: '1h', maxWait: 0 })
  @Idempotent(byCustomer)
  limitedOutside() {
    return this.bank.run();
  }

  @Post('limited-inside')
  @Idempotent(byCustomer)
  @RateLimit({ limit: 1, period: '1h', maxWait: 0 })
  limitedInside() {
    return this.bank.run();
  }

  @Post('one-slot')
  @Idempotent(byCustomer)
  @ConcurrencyLimit(1)
  oneSlot() {
    return this.bank.run();
  }

  @Post('in-turn')
  @Idempotent({ ...byCustomer, required: false })
  @UseInterceptors(oneAtATime)
  inTurn() {
    return this.bank.run();
  }

  @Post('impatient')
  @Idempotent(byCustomer)
  @UseInterceptors(giveUpEarly)
  impatient(@Body(validate) _body) {
    return this.bank.run();
  }

  @Post('queued')
  @Idempotent(byCustomer)
  @UseInterceptors(loseContext)
  queued() {
    return this.bank.run();
  }

  @Post('by-hand')
  @Idempotent(byCustomer)
  async byHand(@Res() response) {
    await this.bank.run();
    setTimeout(
      () =>
        response
          .status(200)
          .header('Content-Type', 'image/png')
          .send(Buffer.from([0, 255, 137])),
      20,
    );
  }

  @Post('silent')
  @Idempotent(byCustomer)
  async silent(@Res() _response) {
    await this.bank.run();
  }

  @Post('statement')
  @Idempotent(byCustomer)
  async statement() {
    await this.bank.run();
    return new StreamableFile(Readable.from([Buffer.from('one'), Buffer.from('two')]));
  }
}

export const PAY = 'accounts/1/payments';

/** Sends requests with one new key, unless told otherwise. */
export function clientOf(url: string, ownKey: string = randomUUID()) {
  return async (path = PAY, { key = ownKey, body = { cents: 100, to: 'shop' }, headers = {}, signal }: any = {}) => {
    const response = await fetch(`${url}/${path}`, {
      method: 'POST',
      headers: {
        'content-type': 'application/json',
        'x-customer': 'ada',
        ...(key !== null && { 'idempotency-key': key }),
        ...headers,
      },
      body: typeof body === 'string' ? body : JSON.stringify(body),
      signal,
    });
    const bytes = Buffer.from(await response.arrayBuffer());
    const header = (name) => response.headers.get(name);
    return { status: response.status, bytes, text: String(bytes), header, isReplayed: header('idempotent-replayed') };
  };
}

export async function bootPayments(idempotency: object | undefined, { config, ...given }: any = {}) {
  const parts = { controllers: [Payments], providers: [Bank] };
  const booted = await bootApp({ config: { idempotency, ...config }, ...parts, ...given });
  return { ...booted, bank: booted.app.get(Bank) as Bank, post: clientOf(booted.url) };
}
