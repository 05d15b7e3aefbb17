# Each run adds the active customers to a folder of CSV files, as a partner might ask.
type: hdfs_assets.KuduExportComponent
attributes:
  masters: "{{ env('KUDU_MASTERS', 'set-KUDU_MASTERS.invalid') }}"
  table: customer
  columns: [customer_id, name, country]
  filters: [[active, "=", true]]
  path: "{{ env('HDFS_URL', 'hdfs://set-HDFS_URL.invalid') }}/staging/exports/customer"
  mode: append
  format: csv
  group_name: finance
  description: Active customers, for a partner.
  compact: true
