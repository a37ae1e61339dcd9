# promtool test rules deploy/prometheus/alerts.test.yaml
rule_files: [alerts.yaml]

tests:
  - name: Failed jobs fire once for all instances, and a requeue clears them
    interval: 1m
    input_series:
      - series: resilience_jobs{service="clinic", instance="a", name="clinic", state="failed"}
        values: 0 2 2 0
      - series: resilience_jobs{service="clinic", instance="b", name="clinic", state="failed"}
        values: 0 2 2 0
    alert_rule_test:
      - alertname: ResilienceJobsFailed
        eval_time: 1m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic, severity: critical }
            exp_annotations:
              summary: 'clinic: 2 job(s) in queue clinic are Failed'
              runbook_url: docs/runbook.md#resiliencejobsfailed
      - alertname: ResilienceJobsFailed
        eval_time: 3m
        exp_alerts: []

  - name: jobs that wait for another attempt stay quiet
    interval: 1m
    input_series:
      - series: resilience_jobs{service="clinic", instance="a", name="clinic", state="delayed"}
        values: 50x20
      - series: resilience_jobs{service="clinic", instance="a", name="clinic", state="failed"}
        values: 0x20
    alert_rule_test:
      - alertname: ResilienceJobsFailed
        eval_time: 20m
        exp_alerts: []

  - name: a backlog that grows old fires
    interval: 1m
    input_series:
      - series: resilience_jobs_oldest_waiting_age_seconds{service="clinic", instance="a", name="clinic"}
        values: 0+60x30
    alert_rule_test:
      - alertname: ResilienceJobBacklogOld
        eval_time: 25m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: a job in queue clinic has been due for 25m 0s'
              runbook_url: docs/runbook.md#resiliencejobbacklogold

  - name: a backlog that drains after a quarter of an hour stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_oldest_waiting_age_seconds{service="clinic", instance="a", name="clinic"}
        values: 0+60x17 0x10
    alert_rule_test:
      - alertname: ResilienceJobBacklogOld
        eval_time: 17m
        exp_alerts: []
      - alertname: ResilienceJobBacklogOld
        eval_time: 25m
        exp_alerts: []

  - name: hung jobs fire for all instances together, and a slow job that ends stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_hung{service="clinic", instance="a", name="Reports.build"}
        values: 0 1x9 0
      - series: resilience_jobs_hung{service="clinic", instance="b", name="Reports.build"}
        values: 0 2x9 0
      - series: resilience_jobs_hung{service="clinic", instance="a", name="Exports.run"}
        values: 0x4 1x2 0x3
    alert_rule_test:
      - alertname: ResilienceJobHung
        eval_time: 7m
        exp_alerts:
          - exp_labels: { service: clinic, name: Reports.build, severity: warning }
            exp_annotations:
              summary: 'clinic: 3 job(s) of type Reports.build have run far too long'
              runbook_url: docs/runbook.md#resiliencejobhung
      - alertname: ResilienceJobHung
        eval_time: 11m
        exp_alerts: []

  - name: a store that stays down fires
    interval: 1m
    input_series:
      - series: resilience_jobs_store_up{service="clinic", instance="a", name="clinic"}
        values: 1 0x10
    alert_rule_test:
      - alertname: ResilienceJobStoreDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic, severity: critical }
            exp_annotations:
              summary: 'clinic: the store of queue clinic takes no jobs'
              runbook_url: docs/runbook.md#resiliencejobstoredown

  - name: a store that restarts stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_store_up{service="clinic", instance="a", name="clinic"}
        values: 1 0 0 1x7
    alert_rule_test:
      - alertname: ResilienceJobStoreDown
        eval_time: 2m
        exp_alerts: []
      - alertname: ResilienceJobStoreDown
        eval_time: 7m
        exp_alerts: []

  - name: a store that fails every few minutes fires, and one that fails over once stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_store_outages_total{service="clinic", instance="a", name="clinic"}
        values: 0x4 1x4 2x4 3x4 4x4 5x4 6x4 7x4 8x4
      - series: resilience_jobs_store_outages_total{service="shop", instance="b", name="shop"}
        values: 0x4 2 3x38
    alert_rule_test:
      - alertname: ResilienceJobStoreUnstable
        eval_time: 20m
        exp_alerts: []
      - alertname: ResilienceJobStoreUnstable
        eval_time: 40m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: the store of queue clinic keeps failing and coming back'
              runbook_url: docs/runbook.md#resiliencejobstoreunstable

  - name: a clock that stays behind fires, and a small or mended difference stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_clock_offset_seconds{service="clinic", instance="a", name="clinic"}
        values: -30x15
      - series: resilience_jobs_clock_offset_seconds{service="clinic", instance="b", name="clinic"}
        values: 0.4x15
      - series: resilience_jobs_clock_offset_seconds{service="clinic", instance="c", name="clinic"}
        values: 30x5 0x9
    alert_rule_test:
      - alertname: ResilienceJobClockOff
        eval_time: 5m
        exp_alerts: []
      - alertname: ResilienceJobClockOff
        eval_time: 12m
        exp_alerts:
          - exp_labels: { service: clinic, instance: a, name: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: the clock of a is 30s from that of its job store'
              runbook_url: docs/runbook.md#resiliencejobclockoff

  - name: a circuit that stays open fires, through its half-open probes
    interval: 1m
    input_series:
      - series: resilience_circuit_breaker_state{service="clinic", instance="a", name="sms"}
        values: 1 1 2 1 1 2 1 1 2 1
      - series: resilience_circuit_breaker_calls_total{service="clinic", instance="a", name="sms", outcome="refused"}
        values: 0+100x9
    alert_rule_test:
      - alertname: ResilienceCircuitOpen
        eval_time: 8m
        exp_alerts:
          - exp_labels: { service: clinic, name: sms, severity: critical }
            exp_annotations:
              summary: 'clinic: circuit breaker sms stays open'
              runbook_url: docs/runbook.md#resiliencecircuitopen

  - name: a circuit that closes after three minutes stays quiet
    interval: 1m
    input_series:
      - series: resilience_circuit_breaker_state{service="clinic", instance="a", name="sms"}
        values: 1 1 1 1 0x6
      - series: resilience_circuit_breaker_calls_total{service="clinic", instance="a", name="sms", outcome="refused"}
        values: 0 100 200 300x7
    alert_rule_test:
      - alertname: ResilienceCircuitOpen
        eval_time: 3m
        exp_alerts: []
      - alertname: ResilienceCircuitOpen
        eval_time: 6m
        exp_alerts: []

  - name: an open circuit that nobody calls stays quiet
    interval: 1m
    input_series:
      - series: resilience_circuit_breaker_state{service="clinic", instance="a", name="sms"}
        values: 1x20
      - series: resilience_circuit_breaker_calls_total{service="clinic", instance="a", name="sms", outcome="refused"}
        values: 0 10x19
    alert_rule_test:
      - alertname: ResilienceCircuitOpen
        eval_time: 6m
        exp_alerts: []
      - alertname: ResilienceCircuitOpen
        eval_time: 20m
        exp_alerts: []

  - name: a circuit that is forced closed fires after an hour, and a free or an open one does not
    interval: 1m
    input_series:
      - series: resilience_circuit_breaker_forced{service="clinic", instance="a", name="sms"}
        values: 1x70
      - series: resilience_circuit_breaker_state{service="clinic", instance="a", name="sms"}
        values: 0x70
      - series: resilience_circuit_breaker_forced{service="clinic", instance="a", name="free"}
        values: 0x70
      - series: resilience_circuit_breaker_state{service="clinic", instance="a", name="free"}
        values: 0x70
      - series: resilience_circuit_breaker_forced{service="clinic", instance="a", name="open"}
        values: 1x70
      - series: resilience_circuit_breaker_state{service="clinic", instance="a", name="open"}
        values: 1x70
    alert_rule_test:
      - alertname: ResilienceCircuitForcedClosed
        eval_time: 59m
        exp_alerts: []
      - alertname: ResilienceCircuitForcedClosed
        eval_time: 61m
        exp_alerts:
          - exp_labels: { severity: warning, service: clinic, name: sms }
            exp_annotations:
              summary: 'clinic: circuit breaker sms is still forced closed'
              runbook_url: docs/runbook.md#resiliencecircuitforcedclosed

  - name: a tenth of calls running out of retries fires
    interval: 1m
    input_series:
      - series: resilience_retry_attempts_total{service="clinic", instance="a", method="send", outcome="success"}
        values: 0+90x20
      - series: resilience_retry_attempts_total{service="clinic", instance="a", method="send", outcome="retried"}
        values: 0+300x20
      - series: resilience_retry_attempts_total{service="clinic", instance="a", method="send", outcome="exhausted"}
        values: 0+10x20
    alert_rule_test:
      - alertname: ResilienceRetriesExhausted
        eval_time: 15m
        exp_alerts:
          - exp_labels: { service: clinic, method: send, severity: warning }
            exp_annotations:
              summary: 'clinic: 10% of calls to send run out of retries'
              runbook_url: docs/runbook.md#resilienceretriesexhausted

  - name: retries that nearly always succeed stay quiet
    interval: 1m
    input_series:
      - series: resilience_retry_attempts_total{service="clinic", instance="a", method="send", outcome="success"}
        values: 0+99x20
      - series: resilience_retry_attempts_total{service="clinic", instance="a", method="send", outcome="retried"}
        values: 0+100x20
      - series: resilience_retry_attempts_total{service="clinic", instance="a", method="send", outcome="exhausted"}
        values: 0+1x20
    alert_rule_test:
      - alertname: ResilienceRetriesExhausted
        eval_time: 15m
        exp_alerts: []

  - name: a concurrency limit that keeps refusing fires
    interval: 1m
    input_series:
      - series: resilience_concurrency_limit_refused_total{service="clinic", instance="a", name="sms"}
        values: 0+5x10
    alert_rule_test:
      - alertname: ResilienceLimitRefusing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { service: clinic, name: sms, severity: warning }
            exp_annotations:
              summary: 'clinic: limit sms keeps refusing callers'
              runbook_url: docs/runbook.md#resiliencelimitrefusing

  - name: a rate limit that keeps refusing fires
    interval: 1m
    input_series:
      - series: resilience_concurrency_limit_refused_total{service="clinic", instance="a", name="sms"}
        values: 0x10
      - series: resilience_rate_limit_refused_total{service="clinic", instance="a", name="sms"}
        values: 0+5x10
    alert_rule_test:
      - alertname: ResilienceLimitRefusing
        eval_time: 10m
        exp_alerts:
          - exp_labels: { service: clinic, name: sms, severity: warning }
            exp_annotations:
              summary: 'clinic: limit sms keeps refusing callers'
              runbook_url: docs/runbook.md#resiliencelimitrefusing

  - name: one burst of refusals stays quiet
    interval: 1m
    input_series:
      - series: resilience_concurrency_limit_refused_total{service="clinic", instance="a", name="sms"}
        values: 0 500x10
    alert_rule_test:
      - alertname: ResilienceLimitRefusing
        eval_time: 2m
        exp_alerts: []
      - alertname: ResilienceLimitRefusing
        eval_time: 6m
        exp_alerts: []

  - name: abandoned calls that hold most slots fire
    interval: 1m
    input_series:
      - series: resilience_concurrency_limit_slots{service="clinic", instance="a", name="sms"}
        values: 10x10
      - series: resilience_concurrency_limit_abandoned{service="clinic", instance="a", name="sms"}
        values: 8x10
    alert_rule_test:
      - alertname: ResilienceLimitHeldByAbandonedCalls
        eval_time: 6m
        exp_alerts:
          - exp_labels: { service: clinic, name: sms, instance: a, severity: critical }
            exp_annotations:
              summary: 'clinic: abandoned calls hold 80% of limit sms on a'
              runbook_url: docs/runbook.md#resiliencelimitheldbyabandonedcalls

  - name: abandoned calls that end, or hold few slots, stay quiet
    interval: 1m
    input_series:
      - series: resilience_concurrency_limit_slots{service="clinic", instance="a", name="sms"}
        values: 10x10
      - series: resilience_concurrency_limit_abandoned{service="clinic", instance="a", name="sms"}
        values: 10 10 1x8
    alert_rule_test:
      - alertname: ResilienceLimitHeldByAbandonedCalls
        eval_time: 1m
        exp_alerts: []
      - alertname: ResilienceLimitHeldByAbandonedCalls
        eval_time: 8m
        exp_alerts: []

  - name: a pool that stays cold on one instance fires
    interval: 1m
    input_series:
      - series: db_warmup_ready{service="clinic", instance="a", pool="main"}
        values: 1x10
      - series: db_warmup_ready{service="clinic", instance="b", pool="main"}
        values: 0x10
    alert_rule_test:
      - alertname: ResiliencePoolNotWarm
        eval_time: 6m
        exp_alerts:
          - exp_labels: { service: clinic, pool: main, severity: critical }
            exp_annotations:
              summary: 'clinic: pool main does not warm'
              runbook_url: docs/runbook.md#resiliencepoolnotwarm

  - name: a pool that warms after two minutes stays quiet
    interval: 1m
    input_series:
      - series: db_warmup_ready{service="clinic", instance="a", pool="main"}
        values: 0 0 1x8
    alert_rule_test:
      - alertname: ResiliencePoolNotWarm
        eval_time: 1m
        exp_alerts: []
      - alertname: ResiliencePoolNotWarm
        eval_time: 6m
        exp_alerts: []

  - name: a collector that keeps failing on one instance fires, and one that fails for a few minutes does not
    interval: 1m
    input_series:
      - series: resilience_metrics_collectors_failing{service="clinic", instance="a"}
        values: 0x15
      - series: resilience_metrics_collectors_failing{service="clinic", instance="b"}
        values: 2x15
      - series: resilience_metrics_collectors_failing{service="ledger", instance="c"}
        values: 1x4 0x10
    alert_rule_test:
      - alertname: ResilienceCollectorFailing
        eval_time: 3m
        exp_alerts: []
      - alertname: ResilienceCollectorFailing
        eval_time: 11m
        exp_alerts:
          - exp_labels: { service: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: 2 metric(s) are left out of its scrapes'
              runbook_url: docs/runbook.md#resiliencecollectorfailing

  - name: a service that keeps shedding load fires
    interval: 1m
    input_series:
      - series: resilience_load_shedding_requests_total{service="clinic", instance="a", priority="normal", outcome="started"}
        values: 0+3000x20
      - series: resilience_load_shedding_requests_total{service="clinic", instance="a", priority="normal", outcome="refused"}
        values: 0+1000x20
    alert_rule_test:
      - alertname: ResilienceOverloaded
        eval_time: 10m
        exp_alerts:
          - exp_labels: { service: clinic, severity: critical }
            exp_annotations:
              summary: 'clinic: 25% of requests are refused for overload'
              runbook_url: docs/runbook.md#resilienceoverloaded

  - name: a spike of a minute stays quiet
    interval: 1m
    input_series:
      - series: resilience_load_shedding_requests_total{service="clinic", instance="a", priority="normal", outcome="started"}
        values: 0+3000x20
      - series: resilience_load_shedding_requests_total{service="clinic", instance="a", priority="normal", outcome="refused"}
        values: 0x5 1000x15
    alert_rule_test:
      - alertname: ResilienceOverloaded
        eval_time: 11m
        exp_alerts: []

  - name: deadlines that keep being missed fire
    interval: 1m
    input_series:
      - series: resilience_propagation_dropped_total{service="clinic", instance="a", work="request", reason="deadline"}
        values: 0+120x20
    alert_rule_test:
      - alertname: ResilienceDeadlinesMissed
        eval_time: 15m
        exp_alerts:
          - exp_labels: { service: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: work is dropped 2 times a second, as its deadline has passed'
              runbook_url: docs/runbook.md#resiliencedeadlinesmissed

  - name: callers that hang up stay quiet
    interval: 1m
    input_series:
      - series: resilience_propagation_dropped_total{service="clinic", instance="a", work="attempt", reason="hang-up"}
        values: 0+120x20
    alert_rule_test:
      - alertname: ResilienceDeadlinesMissed
        eval_time: 15m
        exp_alerts: []

  - name: a store of shared limits that stays down fires
    interval: 1m
    input_series:
      - series: resilience_shared_limits_store_up{service="clinic", instance="a"}
        values: 1 0x10
    alert_rule_test:
      - alertname: ResilienceSharedLimitsStoreDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: { service: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: an instance cannot reach the store of its shared limits'
              runbook_url: docs/runbook.md#resiliencesharedlimitsstoredown

  - name: a restart of that store stays quiet
    interval: 1m
    input_series:
      - series: resilience_shared_limits_store_up{service="clinic", instance="a"}
        values: 1 0 0 1x10
    alert_rule_test:
      - alertname: ResilienceSharedLimitsStoreDown
        eval_time: 7m
        exp_alerts: []

  - name: a store of idempotency keys that stays down fires, and so does one unknown outcome
    interval: 1m
    input_series:
      - series: resilience_idempotent_requests_total{service="cards", handler="Payments.pay", outcome="store_down"}
        values: 0+5x10
      - series: resilience_idempotent_requests_total{service="cards", handler="Payments.pay", outcome="unknown"}
        values: 0 0 1x10
    alert_rule_test:
      - alertname: ResilienceIdempotencyStoreDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { service: cards, severity: critical }
            exp_annotations:
              summary: 'cards: idempotent routes answer 503, as the store of their keys fails'
              runbook_url: docs/runbook.md#resilienceidempotencystoredown
      - alertname: ResilienceIdempotentOutcomeUnknown
        eval_time: 6m
        exp_alerts:
          - exp_labels: { service: cards, handler: Payments.pay, severity: warning }
            exp_annotations:
              summary: 'cards: a request to Payments.pay was cut short, and its outcome is unknown'
              runbook_url: docs/runbook.md#resilienceidempotentoutcomeunknown

  - name: a restart of the store of idempotency keys stays quiet, as do replays
    interval: 1m
    input_series:
      - series: resilience_idempotent_requests_total{service="cards", handler="Payments.pay", outcome="store_down"}
        values: 0 0 40x10
      - series: resilience_idempotent_requests_total{service="cards", handler="Payments.pay", outcome="replayed"}
        values: 0+5x10
    alert_rule_test:
      - alertname: ResilienceIdempotencyStoreDown
        eval_time: 5m
        exp_alerts: []
      - alertname: ResilienceIdempotentOutcomeUnknown
        eval_time: 5m
        exp_alerts: []

  - name: a config that stays invalid fires
    interval: 1m
    input_series:
      - series: resilience_config_reload_failed{service="clinic", instance="a"}
        values: 0 1x10
    alert_rule_test:
      - alertname: ResilienceReloadFailed
        eval_time: 4m
        exp_alerts:
          - exp_labels: { service: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: a change to its config was refused, and would stop its next start'
              runbook_url: docs/runbook.md#resiliencereloadfailed

  - name: a mistake that is mended at once stays quiet
    interval: 1m
    input_series:
      - series: resilience_config_reload_failed{service="clinic", instance="a"}
        values: 0 1 0x10
    alert_rule_test:
      - alertname: ResilienceReloadFailed
        eval_time: 4m
        exp_alerts: []

  - name: keys that keep finding no room fire
    interval: 1m
    input_series:
      - series: resilience_circuit_breaker_key_overflows_total{service="clinic", instance="a", name="hosts"}
        values: 0+50x20
    alert_rule_test:
      - alertname: ResilienceKeysOverflowing
        eval_time: 15m
        exp_alerts:
          - exp_labels: { service: clinic, name: hosts, severity: warning }
            exp_annotations:
              summary: 'clinic: policy hosts has no room for new keys'
              runbook_url: docs/runbook.md#resiliencekeysoverflowing

  - name: one flood of keys stays quiet
    interval: 1m
    input_series:
      - series: resilience_circuit_breaker_key_overflows_total{service="clinic", instance="a", name="hosts"}
        values: 0 0 9000x20
    alert_rule_test:
      - alertname: ResilienceKeysOverflowing
        eval_time: 15m
        exp_alerts: []

  - name: one retry that an effect stopped fires for a quarter of an hour, and stopped hedges do not
    interval: 1m
    input_series:
      - series: resilience_retry_stopped_total{service="shop", instance="a", name="Orders.checkout"}
        values: 0x4 1x30
      - series: resilience_hedge_stopped_total{service="shop", instance="a", name="Orders.search"}
        values: 0+5x35
    alert_rule_test:
      - alertname: ResilienceRepeatsStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: { service: shop, name: Orders.checkout, severity: warning }
            exp_annotations:
              summary: 'shop: calls to Orders.checkout failed after an effect, and were not repeated'
              runbook_url: docs/runbook.md#resiliencerepeatsstopped
      - alertname: ResilienceRepeatsStopped
        eval_time: 25m
        exp_alerts: []

  - name: a fallback that answers half of the calls fires
    interval: 1m
    input_series:
      - series: resilience_fallback_calls_total{service="clinic", instance="a", name="Rates.latest", outcome="success"}
        values: 0+50x30
      - series: resilience_call_duration_seconds_count{service="clinic", instance="a", name="Rates.latest"}
        values: 0+100x30
    alert_rule_test:
      - alertname: ResilienceFallbackInUse
        eval_time: 25m
        exp_alerts:
          - exp_labels: { service: clinic, name: Rates.latest, severity: warning }
            exp_annotations:
              summary: 'clinic: a fallback answers 50% of calls to Rates.latest'
              runbook_url: docs/runbook.md#resiliencefallbackinuse

  - name: a fallback that answers a few stays quiet
    interval: 1m
    input_series:
      - series: resilience_fallback_calls_total{service="clinic", instance="a", name="Rates.latest", outcome="success"}
        values: 0+2x30
      - series: resilience_call_duration_seconds_count{service="clinic", instance="a", name="Rates.latest"}
        values: 0+100x30
    alert_rule_test:
      - alertname: ResilienceFallbackInUse
        eval_time: 25m
        exp_alerts: []

  - name: a lane that is left paused fires
    interval: 1m
    input_series:
      - series: resilience_jobs_paused{service="clinic", instance="a", name="clinic/reports"}
        values: 0 1x30
    alert_rule_test:
      - alertname: ResilienceJobsPaused
        eval_time: 20m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic/reports, severity: warning }
            exp_annotations:
              summary: 'clinic: queue clinic/reports is paused'
              runbook_url: docs/runbook.md#resiliencejobspaused

  - name: an uncertain job fires its own alert until it is settled, and not that of failed jobs
    interval: 1m
    input_series:
      - series: resilience_jobs_uncertain{service="clinic", instance="a", name="clinic"}
        values: 1x5 0x5
      - series: resilience_jobs{service="clinic", instance="a", name="clinic", state="failed"}
        values: 1x5 0x5
    alert_rule_test:
      - alertname: ResilienceJobsUncertain
        eval_time: 2m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic, severity: critical }
            exp_annotations:
              summary: 'clinic: 1 job(s) in queue clinic may have had an effect'
              runbook_url: docs/runbook.md#resiliencejobsuncertain
      - alertname: ResilienceJobsFailed
        eval_time: 2m
        exp_alerts: []
      - alertname: ResilienceJobsUncertain
        eval_time: 9m
        exp_alerts: []

  - name: jobs that no worker can take fire after longer than a deploy takes
    interval: 1m
    input_series:
      - series: resilience_jobs_unclaimable{service="clinic", instance="a", name="clinic"}
        values: 3x30
    alert_rule_test:
      - alertname: ResilienceJobsUnclaimable
        eval_time: 10m
        exp_alerts: []
      - alertname: ResilienceJobsUnclaimable
        eval_time: 20m
        exp_alerts:
          - exp_labels: { service: clinic, name: clinic, severity: warning }
            exp_annotations:
              summary: 'clinic: no worker can take 3 job(s) in queue clinic'
              runbook_url: docs/runbook.md#resiliencejobsunclaimable

  - name: a pause of ten minutes stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_paused{service="clinic", instance="a", name="clinic/reports"}
        values: 0 1x9 0x20
    alert_rule_test:
      - alertname: ResilienceJobsPaused
        eval_time: 20m
        exp_alerts: []

  - name: a tick that no success follows fires
    interval: 1m
    input_series:
      - series: resilience_jobs_schedule_late_seconds{service="clinic", instance="a", name="settlement"}
        values: 0+60x100
    alert_rule_test:
      - alertname: ResilienceScheduleLate
        eval_time: 70m
        exp_alerts:
          - exp_labels: { service: clinic, name: settlement, severity: warning }
            exp_annotations:
              summary: 'clinic: schedule settlement has had no success for a tick of 1h 10m 0s ago'
              runbook_url: docs/runbook.md#resilienceschedulelate

  - name: a run of 50 minutes stays quiet
    interval: 1m
    input_series:
      - series: resilience_jobs_schedule_late_seconds{service="clinic", instance="a", name="settlement"}
        values: 0+60x50 0x50
    alert_rule_test:
      - alertname: ResilienceScheduleLate
        eval_time: 70m
        exp_alerts: []

  - name: injected faults fire until they end
    interval: 1m
    input_series:
      - series: resilience_chaos_active{service="clinic", instance="a", name="sms"}
        values: 0 1x5 0x5
    alert_rule_test:
      - alertname: ResilienceChaosActive
        eval_time: 3m
        exp_alerts:
          - exp_labels: { service: clinic, name: sms, severity: warning }
            exp_annotations:
              summary: 'clinic: faults are being injected into sms'
              runbook_url: docs/runbook.md#resiliencechaosactive
      - alertname: ResilienceChaosActive
        eval_time: 9m
        exp_alerts: []
