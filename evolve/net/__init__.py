"""The genome and its passes. Nothing here knows of a problem."""
