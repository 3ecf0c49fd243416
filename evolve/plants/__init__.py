"""What a transition means: the lander's known physics, simulated and flown."""
