"""What reports are made of: an HTML page, figures, and the drawing of a net."""
