"""The generation loop, and what surrounds it: settings, checkpoints and workers."""
