"""Hive folder names, time windows and the scope of a write. No IO."""
