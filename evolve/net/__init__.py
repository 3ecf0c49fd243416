"""The net: its genome, its kernels and its file format."""
