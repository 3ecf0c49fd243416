import numpy as np
import pandas as pd
import pytest

from evolve.tables.header import Columns
from evolve.tables.measurements import read_table
from evolve.tables.split import Split


@pytest.fixture
def cells():
    """Eight units of six rows. Every voltage, such as 3.637, could be taken for thousands."""
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "cell": np.repeat([f"{3 * unit + 1:03d}" for unit in range(8)], 6),
            "voltage": rng.integers(300, 400, 48) / 100 + 0.007,
            "load": rng.normal(0, 3000, 48).round(1),
            "capacity": rng.random(48).round(4),
        }
    ).round(4)


@pytest.fixture
def read(tmp_path):
    """Read a DataFrame, a path, or a file's text."""

    def read(source, **settings):
        if isinstance(source, str):
            (tmp_path / "t.csv").write_bytes(source.encode())
            source = tmp_path / "t.csv"
        columns = Columns(**{"unit": "cell", "target": "capacity"} | settings)
        given = source if isinstance(source, pd.DataFrame) else str(source)
        return read_table(given, columns, Split((0.15, 0.15)))

    return read


@pytest.fixture
def assert_clean(read, cells):
    def assert_clean(table):
        clean = read(cells)
        assert [name.lower() for name in table.inputs] == ["voltage", "load"]
        for part in ("rows", "sizes", "parts"):
            np.testing.assert_array_equal(getattr(table, part), getattr(clean, part))

    return assert_clean
