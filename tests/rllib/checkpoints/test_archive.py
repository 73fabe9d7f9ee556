"""An archive gives the run that was packed, or says what it lacks."""

import os
import shutil
import tarfile
import zipfile
from pathlib import Path

import pytest
from support import FIXTURES

import visualizer
from visualizer.rllib.checkpoints.locate import find_result


@pytest.fixture(autouse=True)
def run():
    shutil.copytree(FIXTURES / "runs/ray_2.2.0_torch_pg", "run")
    shutil.copytree("run/checkpoint_000000", "run/checkpoint_000001", copy_function=os.link)


def pack(name="run.tar"):
    return Path(shutil.move(shutil.make_archive("packed", "tar", base_dir="run"), name))


def last_of(archive):
    return visualizer.load(archive, env=False)._loaded.policies.checkpoint.location.number


def test_hard_links_are_files():
    with tarfile.open(pack()) as packed:
        assert any(each.islnk() for each in packed)
    assert last_of("run.tar") == 1


@pytest.mark.parametrize("into", [0, 100])
def test_a_tar_that_is_cut_at_a_header_is_refused(into):
    with tarfile.open(archive := pack()) as packed:
        header = packed.getmember("run/checkpoint_000001").offset
    archive.write_bytes(archive.read_bytes()[: header + into])
    with pytest.raises(visualizer.UserError, match="cannot be unpacked"):
        find_result(archive)


def test_a_link_counts_if_it_stays_inside():
    Path("run/checkpoint_000002").symlink_to("checkpoint_000000")
    Path("run/logs").symlink_to("/tmp")
    with pytest.warns(UserWarning, match="left out: run/logs"):
        assert last_of(pack()) == 2
    Path("run/checkpoint_000003").symlink_to(Path("run/checkpoint_000000").absolute())
    with pytest.raises(visualizer.UserError, match="checkpoint_000003 is a link to something"):
        find_result(pack("other.tar"))


def test_a_zip_with_the_backslashes_of_windows():
    with zipfile.ZipFile("run.zip", "w") as zipped:
        for path in [Path("run"), *sorted(Path("run").rglob("*"))]:
            name = "\\".join(path.parts) + "\\" * path.is_dir()
            zipped.writestr(name, b"" if path.is_dir() else path.read_bytes())
    assert last_of("run.zip") == 1
