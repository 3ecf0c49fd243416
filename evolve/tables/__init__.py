"""Reading a user's table of measurements from many units."""
