import shutil

from click.testing import CliRunner

from serve.demo import main


def test_the_demo_gives_the_same_comparison_twice(tmp_path, lander_model):
    shutil.copytree(lander_model.parent, tmp_path / "lander")  # spares it the search
    tables = []
    for _ in range(2):
        result = CliRunner().invoke(main, ["--out", str(tmp_path), "--plants", "4"])
        assert result.exit_code == 0, result.output
        tables.append([line.split() for line in result.stdout.splitlines() if "× least" in line])
    unadapted, adapted = tables[0]
    assert tables[1] == tables[0]
    assert unadapted[1:] != adapted[1:]
    assert (tmp_path / "descents.png").read_bytes().startswith(b"\x89PNG")


def test_a_folder_that_cannot_be_used_is_an_error_without_a_traceback(tmp_path):
    (tmp_path / "lander").touch()
    result = CliRunner().invoke(main, ["--out", str(tmp_path)])
    assert result.exit_code == 1
    assert "Error: " in result.stderr
