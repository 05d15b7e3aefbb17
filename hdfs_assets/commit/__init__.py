"""Staging, the lock, the plan, recovery and receipts. Knows files, never rows."""
