"""Lanes, and compilation with its cache. Nothing here knows of nets."""
