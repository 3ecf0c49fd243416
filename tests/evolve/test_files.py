import os

from evolve.files import make_folder, write_atomically


def test_every_new_name_is_synced_and_a_private_file_stays_private(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "a/b/file"
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append(os.fstat(descriptor).st_ino))
    make_folder(path.parent)
    path.touch(0o600)
    write_atomically(path, b"new")
    order = [tmp_path / "a", tmp_path, path, path.parent]
    assert synced == [each.stat().st_ino for each in order]
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (b"new", 0o600)
