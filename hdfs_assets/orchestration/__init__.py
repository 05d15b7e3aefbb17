"""Dagster's side: components, resources, IO managers, checks, sensors and jobs."""
