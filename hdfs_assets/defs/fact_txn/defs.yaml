# Card payments: one folder of Parquet for each day.
type: hdfs_assets.KuduExportComponent
attributes:
  masters: "{{ env('KUDU_MASTERS', 'set-KUDU_MASTERS.invalid') }}"
  table: fact_txn
  path: "{{ env('HDFS_URL', 'hdfs://set-HDFS_URL.invalid') }}/data/finance/fact_txn"
  mode: overwrite
  format: parquet
  partitions_def: {type: daily, start_date: "2025-09-01", timezone: UTC}
  time_column: event_ts
  partition_by: [year, month, day]
  schema_file: schema_fact_txn.json
  checks: checks.py:FactTxn
  group_name: finance
  description: Card payments, by day.
  schedule: 30 2 * * *
  refresh: {every: 30s}
  status: true
  verify: {against_kudu: true}
  retire: {min_age: 90d}
