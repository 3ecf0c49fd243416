"""Evolve a tiny net for a family of problems, and adapt it to each unit in a few steps."""

import lazy_loader

# The stub lists the public names. Each is loaded on first use, so that `--help` starts at once.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
