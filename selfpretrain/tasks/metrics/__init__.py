"""Metrics, calibration and the comparison of models."""
