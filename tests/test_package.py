"""What a fresh interpreter sees."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fastclf
from fastclf._core import dispatch

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def python(*arguments, cwd, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(
        command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True
    )


def test_the_main_example(tmp_path):
    run = python(ROOT / "examples/penguins.py", cwd=tmp_path)
    accuracies = [float(found) for found in re.findall(r"accuracy (\S+)", run.stdout)]
    assert len(accuracies) == 3, run.stderr
    assert min(accuracies) > 0.9


def write_stand_ins():
    """Made-up files in the form of those that the tutorials read."""
    rng = np.random.default_rng(0)
    y = np.arange(120) % 2
    tests = np.where(rng.random((120, 12)) < 0.1, np.nan, rng.normal(y[:, None], 1, (120, 12)))
    pd.DataFrame(tests).add_prefix("test").assign(outcome=y).to_csv("patients.csv", index=False)
    lines = (f"spam\twin a prize {k}\nham\tsee you at {k}\n" for k in range(30))
    Path("SMSSpamCollection").write_text("".join(lines))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_in_the_docs_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    write_stand_ins()
    text = page.read_text()
    exec("\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL)), {})
    links = re.findall(r"\]\((?!http|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_models_need_only_numpy_and_metrics_nothing_compiled(tmp_path):
    script = """
import sys, fastclf.metrics
assert not [name for name in sys.modules if name.startswith("fastclf._core")]
from fastclf import *
for model in Perceptron(), KNeighborsClassifier(1), DecisionTreeClassifier():
    model.fit([[0], [1]], [0, 1]).score([[0]], [0])
print(sorted({"sklearn", "scipy", "pandas", "narwhals", "tqdm", "matplotlib"} & set(sys.modules)))
"""
    run = python("-c", script, cwd=tmp_path)
    assert run.stdout == "[]\n", run.stderr


@pytest.mark.parametrize("name", dispatch.instruction_sets())
def test_the_environment_picks_the_instruction_set(name, tmp_path):
    run = python("-c", "import fastclf; fastclf.show_config()", cwd=tmp_path, FASTCLF_ISA=name)
    bits = {"baseline": 128, "avx2": 256, "avx512": 512}[name]
    assert f"{name} ({bits}-bit vectors)" in run.stdout


def test_an_unknown_instruction_set_is_refused():
    with pytest.raises(ValueError, match="FASTCLF_ISA is 'avx9'"):
        dispatch.use("avx9")


def test_an_unbuilt_checkout_says_what_to_do(tmp_path):
    unbuilt = shutil.ignore_patterns("*.so", "*.pyd")
    shutil.copytree(Path(fastclf.__file__).parent, tmp_path / "fastclf", ignore=unbuilt)
    run = python("-c", "import fastclf; fastclf.show_config()", cwd=tmp_path)
    assert "pip install -e ." in run.stderr
