"""HdfsTable: write, read, verify, compact."""
