import json
import shlex
import shutil
import subprocess
import sys

import numpy as np
import pytest
import typer.main

from xdeval.cli.app import make_app


def command_lines(command=None, words=()):
    command = command or typer.main.get_command(make_app())
    yield words
    for name, child in getattr(command, "commands", {}).items():
        yield from command_lines(child, (*words, name))


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_every_help_has_an_example(cli, words):
    assert "Example: xdeval" in cli(*words, "--help").out


@pytest.mark.parametrize("words", list(command_lines()), ids=" ".join)
def test_every_command_has_json(cli, words):
    text = cli(*words, "--help").out
    assert ("--json" in text) != ("Commands:" in text)


def test_commands_that_write_a_file_describe_it_in_json(cli, off, tmp_path, monkeypatch):
    def record(*words):
        found = json.loads(cli(*words, "--json").out)
        assert all(
            (tmp_path / name).stat().st_size for name in found.get("files") or [found["out"]]
        )
        return found

    monkeypatch.chdir(tmp_path)
    assert record("labels") == {
        "out": "gt.npy",
        "frames": 2330384,
        "positive_frames": 537805,
        "order": "violent-first",
    }
    assert record("convert", off, "own.npz")["videos"] == 800
    assert record("plot", "curves", off) == {"out": "curves.pdf"}
    assert record("report", off)["systems"][0]["ap"] == pytest.approx(78.99734656)
    assert record("data", "fetch", "--to", "copy")["files"][0].endswith("annotations.txt")


def test_eval_leads_with_ap(cli, off, mirrored):
    assert cli("eval", off).out.splitlines()[2].split()[:2] == ["AP", "79.00"]
    assert "ties" not in cli("eval", off).out
    assert "+1.25" in cli("eval", mirrored("result/xd/result.csv")).out.splitlines()[2]


def test_eval_json(cli, on):
    result = json.loads(cli("eval", on, "--json", "--mode", "online").out)
    assert result["ap"] == pytest.approx(74.32745134, abs=1e-6)
    assert (result["videos"], result["frames"], result["positive_frames"]) == (800, 2330384, 537805)
    assert result["ap_interval"][0] < result["ap"] < result["ap_interval"][1]
    assert result["mode"] == "online"
    assert json.loads(cli("eval", on, "--json", "--resamples", 0).out)["ap_interval"] is None


def test_compare_groups_seeds_by_name(cli, off, on, tmp_path):
    for seed, path in enumerate([off, on]):
        shutil.copy(path, tmp_path / f"seed={seed}.npy")
    systems = [tmp_path / "seed=0.npy", f"listed={off},{on}", f"lr=1={tmp_path}/seed*.npy"]
    result = json.loads(cli("compare", *systems, "--json").out)
    assert [(s["name"], s["runs"]) for s in result["systems"]] == [
        ("seed=0", 1),
        ("listed", 2),
        ("lr=1", 2),
    ]
    assert result["differences"][0]["ap_difference"] == pytest.approx(-2.33494761)
    assert result["systems"][0].keys() < json.loads(cli("eval", off, "--json").out).keys()


@pytest.mark.parametrize("form", ["terminal", "markdown", "csv", "latex"])
@pytest.mark.parametrize("command", ["eval", "compare", "breakdown"])
def test_a_subset_is_marked_everywhere(cli, real, tmp_path, command, form):
    np.savez(tmp_path / "some.npz", **{video: real.off[video] for video in real.ids[::20]})
    outcome = cli(command, tmp_path / "some.npz", "--partial", "--format", form)
    assert "subset" in outcome.out.lower()


@pytest.mark.parametrize(
    "options",
    [
        "--protocol lavda",
        "--protocol i3d",
        "--smooth nan",
        "--stride 0",
        "--resamples -1",
        "--resample-by frame",
        "--mode sideways",
        "--mode nobody=online",
        "--format word",
        "--order random",
    ],
)
def test_wrong_options_are_refused(cli, off, options):
    outcome = cli("eval", off, *options.split())
    assert (outcome.status, outcome.out) == (2, "")


def test_no_input_is_written_over(cli, real, tmp_path):
    np.savez(tmp_path / "scores.npz", **real.off)
    before = (tmp_path / "scores.npz").read_bytes()
    assert "also an input" in cli("convert", tmp_path / "scores.npz", tmp_path / "scores.npz").err
    assert "cannot be written" in cli("labels", "--out", tmp_path / "scores.npz/gt.npy").err
    assert (tmp_path / "scores.npz").read_bytes() == before
    (tmp_path / "labels.csv").write_text("mine")
    assert cli("demo", "--out", tmp_path).status == 2
    assert (tmp_path / "labels.csv").read_text() == "mine"


def test_the_demo_needs_no_data_and_can_be_repeated(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("XDEVAL_MIRROR", str(tmp_path))
    shown = cli("demo", "--out", tmp_path / "my demo").out
    assert "synthetic" in shown
    assert "synthetic" in (tmp_path / "my demo/report.html").read_text()
    again = cli(*shlex.split(shown.splitlines()[-1])[1:]).out
    assert again.splitlines()[0] in shown
    assert "improved is better than baseline" in again


@pytest.mark.parametrize(
    ("options", "unwanted"),
    [
        (["--help"], {"numpy"}),
        (["eval", "--resamples", "0"], {"torch", "sklearn", "pandas", "scipy", "numba", "pooch"}),
        (["eval"], {"torch", "sklearn", "pandas", "matplotlib"}),
    ],
)
def test_heavy_libraries_stay_unloaded(off, options, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "xdeval", *options, off]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in loaded
    assert not loaded & unwanted


def test_a_closed_pipe_is_quiet(off):
    command = [sys.executable, "-m", "xdeval", "eval", off, "--resamples", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_ctrl_c_is_quiet(cli, off, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("xdeval.cli.systems.load", interrupt)
    outcome = cli("eval", off)
    assert (outcome.status, outcome.out, outcome.err.strip()) == (130, "", "")


def test_smoothed_scores_are_not_online(cli, on):
    result = json.loads(cli("eval", on, "--mode", "online", "--smooth", 2, "--json").out)
    assert (result["mode"], "looks ahead" in result["notes"][0]) == ("offline", True)
