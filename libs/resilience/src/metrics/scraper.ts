import { Logger } from '@nestjs/common';
import type { Registry } from 'prom-client';
import { publicReason } from '../config/public-reason.js';
import { formatDuration } from '../core/time/duration.js';
import type { OpenResponse } from '../management/open-routes.js';
import { type Collector, collectorsOf, isOpenMetrics, type Snapshot } from './internals/collectors.js';
import type { Metrics } from './metrics.js';
import { writeText } from './time-slice.js';

interface PromClient {
  readonly Registry: new (contentType: never) => Registry;
  /** The default registry. */
  readonly register: Registry;
}

const FAILING = 'resilience_metrics_collectors_failing';

/**
 * Answers a scrape with our registry and prom-client's default one. A registry's own `metrics()` fails or hangs with
 * any one of its collectors, so this asks each collector by itself.
 */
export class Scraper {
  private readonly logger = new Logger('Resilience');
  private readonly failing = new Set<string>();

  constructor(
    private readonly promClient: PromClient,
    private readonly registry: Registry,
    metrics: Metrics,
    private readonly timeout: number,
  ) {
    const help = 'Metrics that the last scrape left out, since their collector failed or hung.';
    metrics.gauge(FAILING, help, [], () => [[{}, this.failing.size]], 'max');
  }

  async scrape(): Promise<OpenResponse> {
    const registries = [this.promClient.register, this.registry];
    const { contentType } = registries.find(isOpenMetrics) ?? this.registry;
    const collectors = collectorsOf(registries);
    this.forgetRemoved(collectors);

    // The count of failures comes last, so that it speaks of this scrape.
    const others = await this.collectAll(collectors.filter(({ name }) => name !== FAILING));
    const failureCount = await this.collectAll(collectors.filter(({ name }) => name === FAILING));

    const newRegistry = (): Registry => new this.promClient.Registry(contentType as never);
    return { status: 200, contentType, body: await writeText([...others, ...failureCount], newRegistry) };
  }

  private async collectAll(collectors: Collector[]): Promise<Snapshot[]> {
    let timer: NodeJS.Timeout | undefined;
    const deadline = new Promise<never>((_resolve, reject) => {
      timer = setTimeout(() => reject(new Error(`No answer within ${formatDuration(this.timeout)}`)), this.timeout);
    });
    const snapshots = await Promise.all(collectors.map((collector) => this.collect(collector, deadline)));
    clearTimeout(timer);
    return snapshots.filter((snapshot) => snapshot !== undefined);
  }

  /** Logs a change, rather than each scrape. */
  private async collect(collector: Collector, deadline: Promise<never>): Promise<Snapshot | undefined> {
    const { name } = collector;
    try {
      const snapshot = await Promise.race([collector.collect(), deadline]);
      if (this.failing.delete(name)) this.logger.log(`The metric ${name} is back.`);
      return snapshot;
    } catch (error) {
      if (!this.failing.has(name)) {
        this.logger.warn(`The metric ${name} is left out of scrapes, as its collector fails: ${publicReason(error)}`);
      }
      this.failing.add(name);
      return undefined;
    }
  }

  private forgetRemoved(collectors: Collector[]): void {
    for (const name of this.failing) {
      if (!collectors.some((collector) => collector.name === name)) this.failing.delete(name);
    }
  }
}
