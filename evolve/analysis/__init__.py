"""Evaluation, waiting times, plots, reports and the papers' experiments."""
