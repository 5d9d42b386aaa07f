"""Audit SmolLM2 on science questions (SciQ).

    python examples/science.py FOLDER [OUT] [--questions N] [more options of fourfold audit]

The questions are those of Welbl, Liu and Gardner (2017), and are not for commercial use. FOLDER holds
validation.csv.gz, which this writes with Hugging Face's package `datasets`:

    import datasets
    datasets.load_dataset("allenai/sciq", split="validation").to_pandas().to_csv("validation.csv.gz")

It needs the neural extra, and downloads the model (270 MB) and the embedder (90 MB).
The default size is small, so expect wide intervals; for over 100 questions, raise --effort too.
The model's training texts are not at hand, so privacy is skipped.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False)
parser.add_argument("folder", type=Path)
parser.add_argument("out", type=Path, nargs="?", default=Path("science-audit"))
parser.add_argument("--questions", type=int, default=16, help="how many to ask")
given, more = parser.parse_known_args()

given.out.mkdir(parents=True, exist_ok=True)
table = pd.read_csv(given.folder / "validation.csv.gz", keep_default_na=False).sample(frac=1, random_state=0)
table[["question", "correct_answer", "support"]].head(given.questions).to_csv(given.out / "questions.csv", index=False)
command = [
    *("fourfold", "audit", str(given.out / "questions.csv"), "--out", str(given.out), "--effort", "quick"),
    *("--task", "qa", "--text", "question", "--label", "correct_answer"),
    *("--model", "hf:HuggingFaceTB/SmolLM2-135M-Instruct", "--embedder", "sentence-transformers/all-MiniLM-L6-v2"),
    *("--template", r"Question: {question}\nAnswer:"),
    *("--set", "robustness.prompts.context=support", "--set", "robustness.prompts.examples=2"),
    *("--set", f"explainability.local.rows={max(given.questions // 5, 2)}"),
    *(f"--set=robustness.{name}.rows={given.questions}" for name in ("corruption", "prompts")),
    *more,
]
print(shlex.join(command), flush=True)
sys.exit(subprocess.run([sys.executable, "-m", *command]).returncode)
