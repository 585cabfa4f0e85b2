import os

import pytest

from fitmill.storage.access import Readers, find_readers, restrict, usual_readers
from fitmill.storage.workspace import Workspace


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / "workspace").mkdir()
    return Workspace((tmp_path / "workspace").resolve())


@pytest.mark.parametrize(
    ("folder", "file", "readers"),
    [
        (0o755, 0o644, Readers.ANYONE),
        (0o755, 0o640, Readers.GROUP),
        (0o750, 0o644, Readers.GROUP),
        (0o755, 0o600, Readers.OWNER),
        (0o700, 0o644, Readers.OWNER),
    ],
)
def test_a_source_is_as_open_as_the_narrowest_door_on_its_way(workspace, tmp_path, folder, file, readers):
    (source := tmp_path / "exports/loans.csv").parent.mkdir()
    source.touch()
    source.chmod(file)
    source.parent.chmod(folder)
    (link := workspace.root / "latest.csv").symlink_to(source)
    assert find_readers(workspace, [source]) == find_readers(workspace, [link]) == readers


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a file to another group needs root")
def test_another_groups_file_is_not_opened_to_ours(workspace):
    (source := workspace.root / "loans.csv").touch()
    source.chmod(0o640)
    os.chown(source, -1, 4242)
    assert find_readers(workspace, [source]) == Readers.OWNER
    os.chown(workspace.root, -1, 4242)
    workspace.root.chmod(0o2770)
    assert find_readers(workspace, [source]) == usual_readers(workspace) == Readers.GROUP


def test_a_group_that_shares_the_workspace_keeps_its_rights(workspace):
    (step := workspace.root / "step").mkdir()
    (step / "rows").touch()
    step.chmod(0o2775)
    (step / "rows").chmod(0o664)
    restrict(step, Readers.GROUP)
    assert [path.stat().st_mode & 0o7777 for path in (step, step / "rows")] == [0o2770, 0o660]
    workspace.root.chmod(0o755)
    assert usual_readers(workspace) == Readers.OWNER
