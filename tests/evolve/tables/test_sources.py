import numpy as np
import pandas as pd
import pytest

from evolve import InputError
from evolve.tables import sources


def csv(frame, **options):
    return frame.to_csv(index=False, lineterminator="\n", **options)


def insert(text, line, extra):
    lines = text.split("\n")
    return "\n".join([*lines[:line], extra, *lines[line:]])


SAVED = {
    "plain": csv,
    "tabs": lambda f: csv(f, sep="\t"),
    "bars": lambda f: csv(f, sep="|"),
    "aligned with spaces": lambda f: f.to_string(index=False),
    "decimal commas": lambda f: csv(f, sep=";", decimal=","),
    "quoted decimal commas": lambda f: csv(f, decimal=","),
    "excel's hint": lambda f: "sep=;\n" + csv(f, sep=";"),
    "windows": lambda f: "\ufeff" + csv(f).replace("\n", "\r\n"),
    "title": lambda f: 'Test 7; cell capacity, 1,5 C\n"two\nlines"\n\n' + csv(f),
    "units row": lambda f: insert(csv(f), 1, "-,V,[1],Ah"),
    "units row with a ratio": lambda f: insert(csv(f), 1, "id,V,1,Ah"),
    "empty rows": lambda f: insert(insert(csv(f), 9, ",,,"), 1, "") + "\n\n",
    "other case": lambda f: csv(f.rename(columns=lambda name: f" {name.upper()} ")),
    "padded": lambda f: csv(f).replace(",", " , "),
    "trailing separators": lambda f: csv(f).replace("\n", ",\n").replace(",\n", "\n", 1),
    "index of pandas": lambda f: f.sample(frac=1, random_state=0).to_csv(),
    "index saved twice": lambda f: csv(f.rename_axis("Unnamed: 0").reset_index()),
    "joined files": lambda f: csv(f[:20]) + csv(f[20:]),
    "total and footnote": lambda f: csv(f) + "Total,,sum,24.5\nMeasured in May\n",
    "ids as numbers": lambda f: csv(f.astype({"cell": int})),
    "named once": lambda f: csv(f.assign(cell=f.cell.mask(f.cell.duplicated()))),
    "text and dates": lambda f: csv(f.assign(who="Zoë, jr", day="01.02.2024", at="12:30")),
}


@pytest.mark.parametrize("save", SAVED.values(), ids=SAVED)
def test_a_saved_file_gives_the_clean_result(save, cells, read, assert_clean):
    assert_clean(read(save(cells)))


def test_chunks_join_up_and_keep_row_numbers(cells, read, assert_clean, monkeypatch):
    monkeypatch.setattr(sources, "CHUNK_CELLS", 40)
    monkeypatch.setattr(sources, "HEAD_ROWS", 5)
    assert_clean(read(csv(cells).replace(",-", ",−", 1)))
    with pytest.raises(InputError, match="row 43, column 'load': 'oops'"):
        read("Title\n\n" + insert(csv(cells), 40, "001,3.5,oops,1"))
    for extra in (",9", ",9,9"):
        with pytest.raises(InputError, match="row 36 has more cells than the header"):
            read(insert(csv(cells), 35, "001,3,5,1" + extra))


def test_workbook_with_a_cover_sheet_a_title_and_units(cells, read, assert_clean, tmp_path):
    path = tmp_path / "book.XLSX"
    rows = [
        ["Test 7", *[None] * 3],
        [None] * 4,
        list(cells),
        [None, "V", "N", "Ah"],
        *cells.to_numpy().tolist(),
    ]
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame({"about": ["cell"]}).to_excel(book, sheet_name="Cover")
        pd.DataFrame(rows).to_excel(book, sheet_name="Data", header=False, index=False, startcol=1)
    assert_clean(read(path))


def test_workbook_errors_name_the_sheets_or_the_row(cells, read, assert_clean, tmp_path):
    path, dirty = tmp_path / "book.xlsx", cells.astype({"load": object})
    dirty.loc[3, "load"] = "broken"
    with pd.ExcelWriter(path) as book:
        cells.to_excel(book, sheet_name="May", index=False)
        dirty.to_excel(book, sheet_name="June", index=False, startrow=2)
    assert_clean(read(path, sheet="may"))
    for sheet, message in [
        (None, "'May', 'June' all have"),
        ("July", "no sheet 'July'"),
        ("June", "row 7, column 'load': 'broken'"),
    ]:
        with pytest.raises(InputError, match=message):
            read(path, sheet=sheet)


def test_parquet_and_its_missing_extra(cells, read, assert_clean, tmp_path, monkeypatch):
    cells.set_index("cell").to_parquet(path := tmp_path / "cells.parquet")
    assert_clean(read(path))
    monkeypatch.setattr(sources, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"quickstudy\[parquet\]"):
        read(path)


@pytest.mark.parametrize(
    "change",
    [
        lambda f: f.set_index("cell"),
        lambda f: f.set_index("cell", drop=False),
        lambda f: f.set_axis([0] * len(f)),
        lambda f: f.astype({"cell": "category"}),
        lambda f: f.astype(object),
        lambda f: f.astype(str),
        lambda f: f.convert_dtypes(),
        lambda f: f.astype(str).convert_dtypes(dtype_backend="pyarrow"),
        lambda f: f.assign(when=pd.Timestamp(0), tags=[[1]] * len(f), ok=f.load > 0),
    ],
)
def test_data_frames_are_read_and_left_alone(change, cells, read, assert_clean):
    frame = change(cells)
    before = frame.copy(deep=True)
    assert_clean(read(frame))
    pd.testing.assert_frame_equal(frame, before)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "cell,°C,capacity\n".encode("cp1252"), "not UTF-8"),
        ("a.csv", "cell,x,capacity\n".encode("utf-16"), "not UTF-8"),
        ("a.csv", "cell,x,capacity\n".encode("utf-16-le"), "not UTF-8"),
        ("a.csv", b"", "the table is empty"),
        ("a.csv", b"cell,x,capacity\n", "has 0 units"),
        ("a.csv", b'cell,x,capacity\na,1,2\na,"1,2\na,1,2\n', "row 3 opens a quote"),
        ("a.csv", b"cell,x,capacity\na,1,5,2,5\n", "row 2 has more cells"),
        ("a.xlsx", b"cell,x,capacity\n", "cannot read the file"),
        ("a.parquet", b"cell,x,capacity\n", "cannot read the file"),
        ("a.csv", None, "No such file"),
    ],
)
def test_unreadable_files_are_named_with_the_cause(name, content, message, read, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=f"{name}: .*{message}"):
        read(tmp_path / name)


@pytest.mark.parametrize(
    ("limit", "value", "what"),
    [("ROWS", 47, "rows"), ("COLUMNS", 3, "columns"), ("CELLS", 191, "cells"), ("BYTES", 9, "MB")],
)
def test_size_limits(limit, value, what, cells, read, monkeypatch):
    monkeypatch.setattr(sources, f"MAX_{limit}", value)
    with pytest.raises(InputError, match=rf"over the limit of \d+ {what}"):
        read(csv(cells))


@pytest.mark.parametrize("ending", ["\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-be", "utf-8-sig"])
def test_a_named_encoding_and_any_line_ending(
    encoding, ending, cells, read, assert_clean, tmp_path
):
    text = "Messung bei 20 °C\n\n" + cells.to_csv(index=False, sep="\t", lineterminator="\n")
    (tmp_path / "saved.txt").write_bytes(text.replace("\n", ending).encode(encoding))
    assert_clean(read(tmp_path / "saved.txt", encoding=encoding))
    with pytest.raises(InputError, match=r"not ascii text.*--set encoding="):
        read(tmp_path / "saved.txt", encoding="ascii")
    with pytest.raises(InputError, match="unknown encoding: klingon"):
        read(tmp_path / "saved.txt", encoding="klingon")


@pytest.mark.parametrize(
    ("unit", "settings"),
    [
        ("{}", {"unit": "1", "target": "3"}),
        ("{}", {}),
        ("pump {}", {"unit": "pump 1", "target": "3"}),
        ("pump {}", {"unit": "1", "target": "3"}),
    ],
)
def test_a_row_of_data_is_no_header(unit, settings, read):
    rows = [f"{unit.format(u)},{k},{u * k / 7:.3f}" for u in range(1, 9) for k in range(2, 9)]
    with pytest.raises(InputError, match="no header"):
        read("\n".join(rows), **settings)


def test_names_may_be_numbers(cells, read):
    for names in (["cell", "400", "410", "420"], range(4)):
        frame, settings = (
            cells.set_axis(names, axis=1),
            {"unit": str(names[0]), "target": str(names[3])},
        )
        for source in (frame, frame.to_csv(index=False)):
            np.testing.assert_array_equal(read(source, **settings).rows, read(cells).rows)
