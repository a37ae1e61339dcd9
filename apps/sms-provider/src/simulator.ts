import { setTimeout as sleep } from 'node:timers/promises';
import * as v from 'valibot';
import { type Fault, FaultSchema } from './fault.js';
import type { Delivery, Journal } from './journal.js';

/** Well formed, but nobody has it. */
const UNKNOWN_NUMBER = '+15550000000';

export interface Reply {
  status: number;
  body: object;
  headers?: Record<string, string>;
}

/** An SMS provider with a fault switch, which remembers what each phone received. */
export class Simulator {
  fault = v.parse(FaultSchema, { mode: 'up' });
  /** Every call to send, whatever came of it. */
  calls = 0;
  readonly phones: Record<string, string[]> = {};
  private readonly keys = new Set<string>();
  private callsUnderFault = 0;
  private passedAt: number[] = [];

  constructor(private readonly journal?: Journal) {
    for (const delivery of journal?.read() ?? []) this.remember(delivery);
  }

  switchTo(fault: unknown): void {
    this.fault = v.parse(FaultSchema, fault);
    this.callsUnderFault = 0;
  }

  /** Resolves with no reply when the reply is to be lost. */
  async send(to: string, text: string, key?: string): Promise<Reply | undefined> {
    this.calls++;
    const mode = this.nextMode();
    if (mode === 'down' || mode === 'flaky') return { status: 503, body: { error: 'Try again later.' } };
    if (mode === 'rate-limited' && !this.passesRateLimit()) {
      return { status: 429, body: { error: 'Too many messages.' }, headers: { 'retry-after': '1' } };
    }
    if (mode === 'slow') await sleep(this.fault.delayMs, undefined, { ref: false });
    const reply = this.deliver(to, text, key);
    return mode === 'lost-reply' ? undefined : reply;
  }

  private deliver(to: string, text: string, key?: string): Reply {
    if (!/^\+\d{7,15}$/.test(to) || to === UNKNOWN_NUMBER) {
      return { status: 400, body: { error: 'No such number.' } };
    }
    if (key && this.fault.honoursKey && this.keys.has(key)) return { status: 200, body: { duplicate: true } };
    this.journal?.append({ to, text, key });
    this.remember({ to, text, key });
    return { status: 201, body: { duplicate: false } };
  }

  private remember({ to, text, key }: Delivery): void {
    if (key) this.keys.add(key);
    (this.phones[to] ??= []).push(text);
  }

  /** Counted, not drawn, so that a run can be repeated. */
  private nextMode(): Fault['mode'] {
    const { mode, times = Infinity, every = mode === 'flaky' ? 2 : 1 } = this.fault;
    const call = this.callsUnderFault++;
    return call % every === 0 && call / every < times ? mode : 'up';
  }

  private passesRateLimit(): boolean {
    const now = performance.now();
    this.passedAt = this.passedAt.filter((time) => now - time < 1000);
    if (this.passedAt.length >= this.fault.perSecond) return false;
    this.passedAt.push(now);
    return true;
  }
}
