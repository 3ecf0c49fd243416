"""How a unit adapts."""
