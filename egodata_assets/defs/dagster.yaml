# Dagster's own database holds run history only. Every fact is in the lake.
telemetry:
  enabled: false
nux:  # the dialog that asks for an email address
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 2
  pools:  # one build at a time, which leaves the other place to captures
    default_limit: 1
    granularity: run

retention:
  sensor:
    purge_after_days:
      skipped: 1

code_servers:
  local_startup_timeout: 300
