import pytest
from typer.testing import CliRunner

from reground.cli import app


@pytest.fixture
def reground(fake_vlm, tmp_path, monkeypatch):
    """Runs a command in an empty folder, with the fake models, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REGROUND_DEVICE", "cpu")
    monkeypatch.setenv("COLUMNS", "200")

    def run(*arguments):
        result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return result.output

    return run
