"""Commands on machines that are read-only, full, or do not speak UTF-8."""

import os
import subprocess
import sys

import pytest

from xdeval.evaluation.synthetic import write_demo

# Numba finds a folder for its cache by making a temporary file in each that it knows.
READ_ONLY = """
import errno, tempfile
def refuse(*arguments, **options):
    raise OSError(errno.EROFS, "Read-only file system")
tempfile.TemporaryFile = refuse
"""


@pytest.fixture
def xdeval(tmp_path):
    demo = write_demo(tmp_path)

    def run(command, *, before="", stdout=subprocess.PIPE, **environment):
        systems = list(demo.systems.values())[: 1 if command == "eval" else None]
        script = f"{before}\nfrom xdeval.cli import main\nmain()"
        words = [sys.executable, "-c", script, command, *systems, "--annotations", demo.annotations]
        options = {"stdout": stdout, "stderr": subprocess.PIPE, "env": os.environ | environment}
        return subprocess.run(words, encoding="utf-8", **options)

    return run


def test_intervals_need_no_writable_folder(xdeval):
    compiled, cached = xdeval("eval", before=READ_ONLY), xdeval("eval")
    assert (compiled.returncode, compiled.stderr) == (0, "")
    assert "95% interval" in compiled.stdout
    assert compiled.stdout == cached.stdout == xdeval("eval").stdout


@pytest.mark.parametrize("code_page", ["cp1252", "cp936"])
def test_redirected_output_is_utf_8(xdeval, code_page):
    done = xdeval("compare", PYTHONIOENCODING=code_page)
    assert (done.returncode, done.stderr) == (0, "")
    assert {"─", "†"} <= set(done.stdout)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
def test_a_full_disk(xdeval):
    with open("/dev/full", "w") as full:
        done = xdeval("eval", stdout=full)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr
