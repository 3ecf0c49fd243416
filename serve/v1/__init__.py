"""Version 1 of the wire format, generated from protos/ by `python protos/generate.py`."""
