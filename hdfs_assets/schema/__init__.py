"""Schemas: their canonical form, Spark JSON, exact casts and pandera checks."""
