# Alerts for every service that uses nestjs-resilience-starter.
# Put the address where you host the runbook in front of each runbook_url.
groups:
  - name: resilience
    rules:
      # Every instance reads the job gauges from the same store, hence max and not sum.
      # A Failed job stays Failed, so there is nothing to wait for.
      - alert: ResilienceJobsFailed
        # A release before 0.3.0 has no gauge of uncertain jobs.
        expr: >-
          (
            max by (service, name) (resilience_jobs{state="failed"}) - max by (service, name) (resilience_jobs_uncertain)
            or max by (service, name) (resilience_jobs{state="failed"})
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: {{ $value }} job(s) in queue {{ $labels.name }} are Failed'
          runbook_url: docs/runbook.md#resiliencejobsfailed

      - alert: ResilienceJobsUncertain
        expr: max by (service, name) (resilience_jobs_uncertain) > 0
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: {{ $value }} job(s) in queue {{ $labels.name }} may have had an effect'
          runbook_url: docs/runbook.md#resiliencejobsuncertain

      - alert: ResilienceJobsUnclaimable
        expr: max by (service, name) (resilience_jobs_unclaimable) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: no worker can take {{ $value }} job(s) in queue {{ $labels.name }}'
          runbook_url: docs/runbook.md#resiliencejobsunclaimable

      - alert: ResilienceJobBacklogOld
        expr: max by (service, name) (resilience_jobs_oldest_waiting_age_seconds) > 900
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: a job in queue {{ $labels.name }} has been due for {{ $value | humanizeDuration }}'
          runbook_url: docs/runbook.md#resiliencejobbacklogold

      # While the store is down the two alerts above see only its last answer.
      - alert: ResilienceJobStoreDown
        expr: min by (service, name) (resilience_jobs_store_up) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: the store of queue {{ $labels.name }} takes no jobs'
          runbook_url: docs/runbook.md#resiliencejobstoredown

      # Outages too short for the alert above. One restart or failover leaves the window before this fires.
      - alert: ResilienceJobStoreUnstable
        expr: sum by (service, name) (increase(resilience_jobs_store_outages_total[10m])) > 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: the store of queue {{ $labels.name }} keeps failing and coming back'
          runbook_url: docs/runbook.md#resiliencejobstoreunstable

      - alert: ResilienceJobClockOff
        expr: abs(resilience_jobs_clock_offset_seconds) > 5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: the clock of {{ $labels.instance }} is {{ $value | humanizeDuration }} from that of its job store'
          runbook_url: docs/runbook.md#resiliencejobclockoff

      # Each instance counts the jobs that it runs itself.
      - alert: ResilienceJobHung
        expr: sum by (service, name) (resilience_jobs_hung) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: {{ $value }} job(s) of type {{ $labels.name }} have run far too long'
          runbook_url: docs/runbook.md#resiliencejobhung

      # Half-open counts, or each round of probes would restart the clock. A breaker that nobody calls
      # stays open until its next call and harms nobody, so it must also be turning calls away.
      - alert: ResilienceCircuitOpen
        expr: |
          max by (service, name) (resilience_circuit_breaker_state) > 0
          and
          sum by (service, name) (rate(resilience_circuit_breaker_calls_total{outcome=~"refused|failure"}[3m])) > 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: circuit breaker {{ $labels.name }} stays open'
          runbook_url: docs/runbook.md#resiliencecircuitopen

      # One that is forced open refuses calls, which the alert above reports.
      - alert: ResilienceCircuitForcedClosed
        expr: |
          max by (service, name) (resilience_circuit_breaker_forced == 1 and resilience_circuit_breaker_state == 0)
        for: 1h
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: circuit breaker {{ $labels.name }} is still forced closed'
          runbook_url: docs/runbook.md#resiliencecircuitforcedclosed

      # Each call ends with one attempt that is not "retried".
      - alert: ResilienceRetriesExhausted
        expr: |
          sum by (service, method) (rate(resilience_retry_attempts_total{outcome="exhausted"}[5m]))
          /
          sum by (service, method) (rate(resilience_retry_attempts_total{outcome!="retried"}[5m]))
          > 0.05
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: {{ $value | humanizePercentage }} of calls to {{ $labels.method }} run out of retries'
          runbook_url: docs/runbook.md#resilienceretriesexhausted

      # A hedge that is stopped fails no call, so it is left out.
      - alert: ResilienceRepeatsStopped
        expr: |
          sum by (service, name) (increase(resilience_retry_stopped_total[15m])) > 0
          or
          sum by (service, name) (increase(resilience_fallback_stopped_total[15m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: calls to {{ $labels.name }} failed after an effect, and were not repeated'
          runbook_url: docs/runbook.md#resiliencerepeatsstopped

      - alert: ResilienceLimitRefusing
        expr: |
          sum by (service, name) (rate(resilience_concurrency_limit_refused_total[3m])) > 0
          or
          sum by (service, name) (rate(resilience_rate_limit_refused_total[3m])) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: limit {{ $labels.name }} keeps refusing callers'
          runbook_url: docs/runbook.md#resiliencelimitrefusing

      # By instance, since the remedy may be to restart that one.
      - alert: ResilienceLimitHeldByAbandonedCalls
        expr: resilience_concurrency_limit_abandoned / resilience_concurrency_limit_slots >= 0.5
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: abandoned calls hold {{ $value | humanizePercentage }} of limit {{ $labels.name }} on {{ $labels.instance }}'
          runbook_url: docs/runbook.md#resiliencelimitheldbyabandonedcalls

      - alert: ResiliencePoolNotWarm
        expr: min by (service, pool) (db_warmup_ready) == 0
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: pool {{ $labels.pool }} does not warm'
          runbook_url: docs/runbook.md#resiliencepoolnotwarm

      # The scrape itself succeeds, so "up" does not tell, and alerts on the missing metric go quiet.
      - alert: ResilienceCollectorFailing
        expr: max by (service) (resilience_metrics_collectors_failing) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: {{ $value }} metric(s) are left out of its scrapes'
          runbook_url: docs/runbook.md#resiliencecollectorfailing

      # Readiness passes under overload, so nothing else tells of it.
      - alert: ResilienceOverloaded
        expr: |
          sum by (service) (rate(resilience_load_shedding_requests_total{outcome="refused"}[2m]))
          /
          sum by (service) (rate(resilience_load_shedding_requests_total[2m]))
          > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: {{ $value | humanizePercentage }} of requests are refused for overload'
          runbook_url: docs/runbook.md#resilienceoverloaded

      # Breakers leave these out on purpose, so nothing else tells of them.
      - alert: ResilienceDeadlinesMissed
        expr: sum by (service) (rate(resilience_propagation_dropped_total{reason="deadline"}[2m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: work is dropped {{ $value | humanize }} times a second, as its deadline has passed'
          runbook_url: docs/runbook.md#resiliencedeadlinesmissed

      # No call fails for it, hence only a warning.
      - alert: ResilienceSharedLimitsStoreDown
        expr: min by (service) (resilience_shared_limits_store_up) == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: an instance cannot reach the store of its shared limits'
          runbook_url: docs/runbook.md#resiliencesharedlimitsstoredown

      - alert: ResilienceIdempotencyStoreDown
        expr: sum by (service) (rate(resilience_idempotent_requests_total{outcome="store_down"}[2m])) > 0
        for: 3m
        labels:
          severity: critical
        annotations:
          summary: '{{ $labels.service }}: idempotent routes answer 503, as the store of their keys fails'
          runbook_url: docs/runbook.md#resilienceidempotencystoredown

      # One is enough: it may be a payment that nobody knows of.
      - alert: ResilienceIdempotentOutcomeUnknown
        expr: sum by (service, handler) (increase(resilience_idempotent_requests_total{outcome="unknown"}[30m])) > 0
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: a request to {{ $labels.handler }} was cut short, and its outcome is unknown'
          runbook_url: docs/runbook.md#resilienceidempotentoutcomeunknown

      - alert: ResilienceReloadFailed
        expr: max by (service) (resilience_config_reload_failed) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: a change to its config was refused, and would stop its next start'
          runbook_url: docs/runbook.md#resiliencereloadfailed

      - alert: ResilienceKeysOverflowing
        expr: |
          sum by (service, name) (rate(resilience_rate_limit_key_overflows_total[3m])) > 0
          or
          sum by (service, name) (rate(resilience_concurrency_limit_key_overflows_total[3m])) > 0
          or
          sum by (service, name) (rate(resilience_circuit_breaker_key_overflows_total[3m])) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: policy {{ $labels.name }} has no room for new keys'
          runbook_url: docs/runbook.md#resiliencekeysoverflowing

      # A fallback hides an outage from the service's error rate.
      - alert: ResilienceFallbackInUse
        expr: |
          sum by (service, name) (rate(resilience_fallback_calls_total[5m]))
          /
          sum by (service, name) (rate(resilience_call_duration_seconds_count[5m]))
          > 0.25
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: a fallback answers {{ $value | humanizePercentage }} of calls to {{ $labels.name }}'
          runbook_url: docs/runbook.md#resiliencefallbackinuse

      # A pause is stored, and outlasts restarts and deploys.
      - alert: ResilienceJobsPaused
        expr: max by (service, name) (resilience_jobs_paused) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: queue {{ $labels.name }} is paused'
          runbook_url: docs/runbook.md#resiliencejobspaused

      # It counts from the tick, so it suits a schedule of any period.
      - alert: ResilienceScheduleLate
        expr: max by (service, name) (resilience_jobs_schedule_late_seconds) > 3600
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: schedule {{ $labels.name }} has had no success for a tick of {{ $value | humanizeDuration }} ago'
          runbook_url: docs/runbook.md#resilienceschedulelate

      # It fires during an experiment too, so that whoever is paged for its effects sees the cause.
      - alert: ResilienceChaosActive
        expr: max by (service, name) (resilience_chaos_active) > 0
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: '{{ $labels.service }}: faults are being injected into {{ $labels.name }}'
          runbook_url: docs/runbook.md#resiliencechaosactive
