"""Measure the data and the device, and decide what a fit trains in its time."""
