"""Measures queuelens beside the OpenTelemetry Collector and Rotel."""
