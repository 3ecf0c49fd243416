"""Reading a user's table of measurements from many units.

`sources` opens the file and `header` finds the columns in it. `numbers` and `unit_names` read the
cells, `screening` judges the columns, `split` holds units out, and `measurements` joins it all.
"""
