"""KuduTable, and the only code that touches a Kudu client."""
