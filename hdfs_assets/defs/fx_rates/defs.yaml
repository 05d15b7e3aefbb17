# Another team writes a folder for each day, and then its _SUCCESS.
type: hdfs_assets.HdfsExternalComponent
attributes:
  path: "{{ env('HDFS_URL', 'hdfs://set-HDFS_URL.invalid') }}/data/raw/fx_rates/%Y-%m-%d/"
  flag: _SUCCESS
  partitions_def: {type: daily, start_date: "2025-09-01", end_date: "2025-09-08", timezone: UTC}
  group_name: finance
  description: What each currency is worth in euros.
  auto_start: true
