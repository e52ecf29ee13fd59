"""Run the examples on the pages about papers, the report and the training loop."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
from made_up import pin_auc_benchmark, pin_public_scores, save

from xdeval.benchmark.catalog import DATASETS
from xdeval.evaluation.published import PUBLIC_SCORES, PUBLISHED
from xdeval.evaluation.results import MEASURES

DOCS = Path(__file__).resolve().parents[2] / "docs"


@pytest.mark.parametrize("page", ["paper.md", "report.md", "training-loop.md"])
def test_examples(cli, synthetic, monkeypatch, tmp_path, capsys, page):
    monkeypatch.chdir(tmp_path)
    pin_auc_benchmark(synthetic, monkeypatch)
    pin_public_scores(synthetic, monkeypatch)
    shutil.copy(synthetic.off_file, "scores.npy")
    shutil.copy(synthetic.on_file, "base.npy")
    for name in ("runs/seed0.npz", "runs/seed1.npz", "ucf.npz"):
        save(name, synthetic.off)
    text = (DOCS / page).read_text(encoding="utf-8")
    text = text.replace("S-7rRLrxnVQ", synthetic.ids[0]).replace("KERh4R2BbS0", synthetic.ids[-1])
    examples = re.findall(r"^```(sh|python|toml)\n(.*?)^```", text, re.M | re.S)
    assert examples
    for language, code in examples:
        if language == "toml":
            Path("paper.toml").write_text(code)
        elif language == "python":
            exec(code, {"test_loader": synthetic.off.items(), "model": lambda scores: scores})
            assert f"{synthetic.off_ap:.4f}"[:-1] in capsys.readouterr().out
        else:
            for _, *arguments in map(shlex.split, code.splitlines()):
                assert (outcome := cli(*arguments)).status == 0, outcome


def test_every_name_that_a_table_takes_is_listed():
    text = (DOCS / "paper.md").read_text(encoding="utf-8")
    names = [*PUBLISHED, *MEASURES, *(f"public:{scores.key}" for scores in PUBLIC_SCORES)]
    assert [name for name in names if f"`{name}`" not in text] == []
    protocols = [f"`{d.name}` | `{name}`" for d in DATASETS.values() for name in d.protocols]
    assert [row for row in protocols if row not in (DOCS / "protocol.md").read_text()] == []
