# Copy to $EGODATA_HOME/dagster/dagster.yaml. Step logs go to S3, so they outlive the host.
telemetry:
  enabled: false
nux:  # the dialog that asks for an email address
  enabled: false

concurrency:
  runs:
    max_concurrent_runs: 4

retention:
  sensor:
    purge_after_days:
      skipped: 1

compute_logs:
  module: dagster_aws.s3.compute_log_manager
  class: S3ComputeLogManager
  config:
    bucket:
      env: EGODATA_LOG_BUCKET
    prefix: dagster-logs
    skip_empty_files: true
