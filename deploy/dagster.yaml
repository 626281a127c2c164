# Dagster's own database holds run history only. Every fact is in the lake.
telemetry:
  enabled: false
nux:  # the dialog that asks for an email address
  enabled: false

storage:
  custom:
    module: egodata_assets.defs.postgres
    class: Storage
    config:
      postgres_url: {env: EGODATA_POSTGRES_URL}

compute_logs:
  module: dagster_aws.s3.compute_log_manager
  class: S3ComputeLogManager
  config:
    bucket: {env: EGODATA_LOG_BUCKET}
    prefix: dagster-logs
    skip_empty_files: true

run_coordinator:
  module: dagster.core.run_coordinator
  class: QueuedRunCoordinator
  config:
    max_concurrent_runs: {env: EGODATA_RUNS_AT_ONCE}
    dequeue_interval_seconds: 1

run_launcher:
  module: egodata_assets.defs.workers
  class: Launcher
  config:
    broker: {env: EGODATA_REDIS_URL}
    backend: {env: EGODATA_REDIS_URL}
    config_source:
      worker_disable_prefetch: true  # a busy worker holds back no run that another could take
      worker_max_memory_per_child: 2000000  # KiB; a process that has grown past it is replaced after its run
      worker_proc_alive_timeout: 60
      worker_redirect_stdouts: false  # or Dagster could not capture a step's output
      broker_connection_max_retries: null
      result_expires: 604800  # seconds; no run may take longer

# It fails the runs whose worker is gone. The sensors then ask for that work again.
run_monitoring:
  enabled: true
  poll_interval_seconds: 10
  start_timeout_seconds: 180
  cancel_timeout_seconds: 180

retention:
  sensor:
    purge_after_days:
      skipped: 1
