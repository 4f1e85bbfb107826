import pytest

from subgrad.files import atomic_path


def test_a_failed_write_keeps_the_old_file_and_leaves_no_draft(tmp_path):
    path = tmp_path / "model.json"
    path.write_text("old")

    def fail_halfway():
        with atomic_path(path) as draft:
            draft.write_text("half")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fail_halfway()
    assert path.read_text() == "old"
    assert list(tmp_path.iterdir()) == [path]


def test_a_write_follows_links_and_keeps_permissions(tmp_path):
    path, link = tmp_path / "model.json", tmp_path / "latest.json"
    path.write_text("old")
    path.chmod(0o600)
    link.symlink_to(path)
    with atomic_path(link) as draft:
        draft.write_text("new")
    assert link.is_symlink()
    assert (path.read_text(), path.stat().st_mode & 0o777) == ("new", 0o600)
