"""Fine-tune DistilBERT to tell good drug reviews from bad ones, and audit it on all four pillars.

    python examples/reviews.py FILE [--out DIR] [--train-rows N] ... [more options of fourfold audit]

FILE holds the Drugs.com reviews of Gräßer, Kallumadi, Malberg and Zaunseder (2018, UCI), which are for research only.
Download https://archive.ics.uci.edu/dataset/462/drug+review+dataset+drugs+com, and give its drugsComTrain_raw.tsv.
The base model is downloaded, and needs the neural extra.

The defaults suit a small CPU: short reviews, with the lower layers frozen. On a GPU try --most-words 400
--train-rows 4000 --frozen 0.
"""

import argparse
import html
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd
import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BASE = "distilbert/distilbert-base-uncased"
GOOD = 5
BATCH = 16
CONDITIONS = 3


def read(path, most_words):
    table = pd.read_csv(path, sep="\t" if ".tsv" in Path(path).suffixes else ",")
    table["review"] = table["review"].map(html.unescape).str.strip('"')
    # A review that is in both parts would pass for a leak.
    table = table[table["review"].str.split().str.len() <= most_words].drop_duplicates("review")
    # The reviews say nothing of their writers, so the groups are the commonest conditions.
    common = table["condition"].value_counts().index[:CONDITIONS]
    table["condition"] = table["condition"].where(table["condition"].isin(common), "other")
    return table[["review", "rating", "condition"]].sample(frac=1, random_state=0)


def fine_tune(train, epochs, frozen, folder):
    torch.manual_seed(0)
    device = "cuda" if torch.cuda.is_available() else "cpu"
    tokenizer = AutoTokenizer.from_pretrained(BASE)
    model = AutoModelForSequenceClassification.from_pretrained(BASE, id2label={0: "NEGATIVE", 1: "POSITIVE"})
    for part in (model.distilbert.embeddings, *model.distilbert.transformer.layer[:frozen]) if frozen else ():
        part.requires_grad_(False)
    model.to(device).train()

    # Reviews of one length share a batch, so that little time goes on padding.
    train = train.sort_values("review", key=lambda reviews: reviews.str.len())
    texts, labels = train["review"].tolist(), torch.tensor((train["rating"] >= GOOD).tolist(), device=device).long()
    starts = range(0, len(texts), BATCH)
    criterion = torch.nn.CrossEntropyLoss(weight=1 / torch.bincount(labels, minlength=2).clamp(min=1))
    optimizer = torch.optim.AdamW(
        [weight for weight in model.parameters() if weight.requires_grad], 1e-4 if frozen else 3e-5
    )
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, epochs * len(starts))
    for epoch in range(epochs):
        total = 0
        for index in torch.randperm(len(starts)):
            rows = slice(starts[index], starts[index] + BATCH)
            batch = tokenizer(texts[rows], padding=True, truncation=True, return_tensors="pt").to(device)
            loss = criterion(model(**batch).logits, labels[rows])
            loss.backward()
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            total += loss.item()
        print(f"epoch {epoch + 1} of {epochs}: loss {total / len(starts):.3f}", flush=True)
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("file")
    parser.add_argument("--out", type=Path, default=Path("reviews-audit"))
    parser.add_argument("--train-rows", type=int, default=900)
    parser.add_argument("--test-rows", type=int, default=500)
    parser.add_argument("--most-words", type=int, default=60, help="longer reviews are left out")
    parser.add_argument("--epochs", type=int, default=2)
    parser.add_argument("--frozen", type=int, default=4, help="how many of the six layers are not trained")
    given, more = parser.parse_known_args()

    table = read(given.file, given.most_words)
    out = given.out
    test, train = table[: given.test_rows], table[given.test_rows :][: given.train_rows]
    if len(train) < given.train_rows:
        sys.exit(f"only {len(table):,} reviews are that short; raise --most-words, or ask for fewer rows")
    fine_tune(train, given.epochs, given.frozen, out / "distilbert-reviews")
    train.to_csv(out / "train.csv", index=False)
    test.to_csv(out / "test.csv", index=False)
    files = [out / "test.csv", "--model", out / "distilbert-reviews", "--train", out / "train.csv", "--out", out]
    roles = ["--text", "review", "--label", "rating", "--bins", f"rating={GOOD}", "--protected", "condition"]
    command = ["fourfold", "audit", *map(str, files), *roles, "--effort", "quick", *more]
    print(shlex.join(command), flush=True)
    sys.exit(subprocess.run([sys.executable, "-m", *command]).returncode)


if __name__ == "__main__":
    main()
