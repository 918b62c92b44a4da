import subprocess
import sys

import pytest

from reground_core.errors import InputError
from reground_core.files import appearing

DIES = """
import os, pathlib, sys
from reground_core.files import appearing
with appearing(pathlib.Path(sys.argv[1])) as draft:
    draft.write_text("half")
    os._exit(1)
"""


def test_the_next_export_clears_what_a_killed_one_left(tmp_path):
    subprocess.run([sys.executable, "-c", DIES, tmp_path / "killed"])
    assert [path.name[0] for path in tmp_path.iterdir()] == ["."]
    with appearing(tmp_path / "out") as draft:
        draft.write_text("whole")
    assert [path.name for path in tmp_path.iterdir()] == ["out"]


def test_an_export_in_progress_is_left_alone(tmp_path):
    with appearing(tmp_path / "slow") as slow:
        slow.write_text("slow")
        with appearing(tmp_path / "quick") as quick:
            quick.mkdir()
    assert (tmp_path / "slow").read_text() == "slow"


def test_a_file_that_turns_up_meanwhile_is_not_overwritten(tmp_path):
    with pytest.raises(InputError, match="exists already"), appearing(tmp_path / "out") as draft:
        draft.write_text("ours")
        (tmp_path / "out").write_text("theirs")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["theirs"]
