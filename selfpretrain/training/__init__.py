"""Trainers, hardware choices and run folders."""
