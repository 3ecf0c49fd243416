"""How a unit adapts: its state, the learning rules, and one adapter for each kind of data."""
