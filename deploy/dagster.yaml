storage:
  postgres:
    postgres_db:
      # SQLAlchemy 2.1 would choose psycopg 3, and dagster-postgres brings psycopg2.
      scheme: postgresql+psycopg2
      hostname: {env: DAGSTER_PG_HOST}
      port: {env: DAGSTER_PG_PORT}
      db_name: dagster
      username: dagster
      password: {env: DAGSTER_PG_PASSWORD}

concurrency:
  runs:
    max_concurrent_runs: 4
  pools:
    # Exports share the pool `kudu`, so a backfill can't crowd out Kudu's other users.
    default_limit: 2
    granularity: op

# Exports retry by themselves where that can help. This is for a run whose process was lost.
run_retries:
  enabled: true
  max_retries: 2
  retry_on_asset_or_op_failure: false

run_monitoring:
  enabled: true
  start_timeout_seconds: 300
  cancel_timeout_seconds: 180
  max_runtime_seconds: 43200
  free_slots_after_run_end_seconds: 120

retention:
  sensor:
    purge_after_days: {skipped: 7, failure: 30, success: 90}

telemetry:
  enabled: false
