# yaml-language-server: $schema=../../application.schema.json
app:
  host: ${HOST:127.0.0.1}
  port: ${PORT:3000}
  # One database holds the reminders and their jobs, so that one transaction can commit both.
  database-url: ${DATABASE_URL:embedded}
  country: ${CLINIC_COUNTRY:GB}
  time-zone: ${CLINIC_TIME_ZONE:UTC}
  sms:
    concurrency: 10
    # False for a provider that takes no Idempotency-Key, as many do not.
    takes-key: ${SMS_TAKES_KEY:true}
  reminders:
    retries: ${REMINDER_RETRIES:10}

resilience:
  service-name: clinic
  http:
    connect-timeout: 1s
    read-timeout: 2s
    instances:
      sms:
        base-url: ${SMS_BASE_URL}
  circuit-breaker:
    instances:
      sms:
        minimum-number-of-calls: 20
        wait-duration-in-open-state: 10s
        permitted-number-of-calls-in-half-open-state: 3
  concurrency-limit:
    instances:
      sms:
        max-wait: 5s
  warmup:
    enabled: true
  jobs:
    url: ${app.database-url}
    data-dir: ${DATA_DIR:.data/clinic}
    dashboard:
      enabled: true
      path: /jobs
      access: local
  reload:
    enabled: true
  shutdown:
    grace: 20s
