import csv
import io
import shutil
import subprocess

import numpy as np
import pytest

AWKWARD = "=_a#1 50% <script>alert(1)</script> [b] $x^2$ \\input{y} & |~*"


@pytest.fixture
def systems(off, on):
    return [f"online={on}", f"{AWKWARD}={off}", "--mode", "offline", "--mode", "online=online"]


@pytest.mark.parametrize("command", [["compare", "--published"], ["compare"], ["breakdown"]])
def test_latex_compiles_and_keeps_names(cli, need, systems, tmp_path, command):
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "needs pdflatex and pdftotext")
    assert cli(*command, *systems, "--out", tmp_path / "table.tex").status == 0
    (tmp_path / "paper.tex").write_text(
        r"\documentclass{article}\usepackage{booktabs}\pdfpagewidth=40cm"
        r"\begin{document}\input{table}\end{document}"
    )
    subprocess.run(["pdflatex", "-interaction=batchmode", "paper"], cwd=tmp_path, check=True)
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], cwd=tmp_path, text=True)
    for part in ("a#1 50% <script>alert(1)</script> [b] $x", "\\input{y} &", "official protocol"):
        assert part in text


def test_latex_marks(cli, systems):
    text = cli("compare", *systems, "--format", "latex").out
    assert r"\textbf{79.00}\rlap{$^{\mathrm{*}}$}" in text
    assert r"\textbf{74.33}" not in text
    assert "Online and offline results are mixed" in text


def test_csv_is_unrounded_and_runs_no_formula(cli, systems):
    text = cli("compare", *systems, "--format", "csv", "--published").out
    rows = list(csv.DictReader(io.StringIO(text)))
    assert rows[1]["system"] == f"'{AWKWARD}"
    assert float(rows[1]["ap"]) == pytest.approx(78.99734656, abs=1e-6)
    vadclip = next(row for row in rows if row["system"] == "VadCLIP")
    assert (vadclip["step_ap"], vadclip["ap"], vadclip["protocol"]) == ("84.51", "", "vadclip")
    assert vadclip["source"] == "reported: nwpu-zxr/VadCLIP"


def test_markdown_and_terminal_keep_names(cli, systems):
    assert AWKWARD in cli("compare", *systems).out
    text = cli("compare", *systems, "--format", "markdown").out
    assert "<script>" not in text
    rows = [line.replace("\\|", "") for line in text.splitlines() if line.startswith("|")]
    assert len({row.count("|") for row in rows}) == 1


def test_ties_are_never_set_in_bold(cli, off, tmp_path):
    noise = np.random.default_rng(0).normal(size=145_649)
    np.save(tmp_path / "weak.npy", np.load(off) + 2 * noise)
    np.save(tmp_path / "constant.npy", 0 * noise)
    text = cli(
        "compare",
        tmp_path / "weak.npy",
        tmp_path / "constant.npy",
        "--order=official",
        "--format",
        "markdown",
    )
    (row,) = [line for line in text.out.splitlines() if line.startswith("| constant")]
    assert "61.54†" in row
    assert "*" not in row


@pytest.mark.parametrize(
    ("plot", "name", "start"),
    [
        (["curves"], "a.pdf", b"%PDF"),
        (["classes"], "a.svg", b"<?xml"),
        (["timeline", "--video", "S-7rRLrxnVQ"], "a.png", b"\x89PNG"),
    ],
)
def test_plots(cli, systems, tmp_path, plot, name, start):
    assert cli("plot", *plot, *systems, "--out", tmp_path / name).status == 0
    content = (tmp_path / name).read_bytes()
    assert content.startswith(start)
    assert b"/Type3" not in content
