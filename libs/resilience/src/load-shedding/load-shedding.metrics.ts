import type { Labels, Metrics } from '../metrics/metrics.js';
import type { Admission } from './admission.js';

export function publishLoadSheddingMetrics(metrics: Metrics, admission: Admission): void {
  metrics.counter(
    'resilience_load_shedding_requests_total',
    'Requests that were started, refused with 503, or abandoned by their client while they waited.',
    ['priority', 'outcome'],
    () => requestCounts(admission),
  );
  metrics.gauge('resilience_load_shedding_waiting', 'Requests that wait to be started.', [], () => [
    [{}, admission.queue.size],
  ]);
  metrics.gauge(
    'resilience_load_shedding_overloaded',
    '1 while requests are being refused for overload.',
    [],
    () => [[{}, Number(admission.overload.isOn)]],
    'max',
  );
}

function* requestCounts({ counts }: Admission): Iterable<[Labels, number]> {
  for (const [priority, outcomes] of Object.entries(counts)) {
    for (const [outcome, count] of Object.entries(outcomes)) yield [{ priority, outcome }, count];
  }
}
