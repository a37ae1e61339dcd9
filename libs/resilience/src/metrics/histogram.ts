import { histogramSamples, type Labels, type Sample } from './family.js';

interface Series {
  readonly labels: Labels;
  readonly counts: number[];
  sum: number;
}

/** Counts values in buckets, for each set of labels. */
export class Histogram {
  private readonly bounds: number[];
  private readonly seriesByLabels = new Map<string, Series>();

  constructor(
    private readonly name: string,
    private readonly labelNames: readonly string[],
    buckets: readonly number[],
  ) {
    this.bounds = [...buckets, Infinity];
  }

  /** Makes the series exist before its first value. */
  zero(labels: Labels): void {
    this.seriesFor(labels);
  }

  observe(labels: Labels, value: number): void {
    const series = this.seriesFor(labels);
    const bucket = this.bounds.findIndex((bound) => value <= bound);
    series.counts[bucket]!++;
    series.sum += value;
  }

  *samples(): Iterable<Sample> {
    for (const { labels, counts, sum } of this.seriesByLabels.values()) {
      yield* histogramSamples(this.name, labels, this.bounds, counts, sum);
    }
  }

  private seriesFor(labels: Labels): Series {
    const key = JSON.stringify(this.labelNames.map((label) => labels[label]));
    let series = this.seriesByLabels.get(key);
    if (!series) {
      series = { labels, counts: this.bounds.map(() => 0), sum: 0 };
      this.seriesByLabels.set(key, series);
    }
    return series;
  }
}
