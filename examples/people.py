"""SAM 2 on the Penn-Fudan pedestrians: is it as good at both sites, and when does it lose people?

    python examples/people.py FOLDER [--images 4] [--levels blur=8,16 ...] [more options of fourfold audit]

The photos and masks are those of Wang, Shi, Song and Shen (2007), in which only pedestrians are labelled. Unzip
https://www.cis.upenn.edu/~jshi/ped_html/PennFudanPed.zip and give its folder PennFudanPed as FOLDER. For other photos,
FOLDER holds index.csv (image, mask, site) and the files that it names, or a zip of them.

The model is downloaded, and takes seconds for each image on a CPU, so the defaults are too few images for a verdict.
"""

import argparse
import shlex
import subprocess
import sys
from pathlib import Path

import pandas as pd

LEVELS = ["blur=8,20", "darkness=0.1,0.02", "pixelation=12,32"]


def read_index(folder):
    """Return the image, the mask and the site of each photo."""
    if (folder / "index.csv").exists():
        return pd.read_csv(folder / "index.csv")
    names = sorted(path.stem for path in folder.glob("PNGImages/*.png"))
    rows = [(f"PNGImages/{name}.png", f"PedMasks/{name}_mask.png", name.partition("Ped")[0]) for name in names]
    return pd.DataFrame(rows, columns=["image", "mask", "site"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--images", type=int, default=4, help="how many, taken from the sites in turn")
    parser.add_argument("--levels", nargs="+", default=LEVELS, metavar="CORRUPTION=LEVELS")
    parser.add_argument("--prompt", default="point", help="point or box; add ,union for all three masks")
    parser.add_argument("--model", default="hf:facebook/sam2.1-hiera-tiny")
    parser.add_argument("--out", type=Path, default=Path("people-audit"))
    given, more = parser.parse_known_args()

    table = read_index(given.folder).sample(frac=1, random_state=0)
    turns = table.groupby("site").cumcount().sort_values(kind="stable")
    given.out.mkdir(parents=True, exist_ok=True)
    table.loc[turns.index[: given.images], ["image", "mask", "site"]].to_csv(given.out / "people.csv", index=False)

    options = {
        "--image": "image",
        "--mask": "mask",
        "--image-root": next(given.folder.glob("*.zip"), given.folder),
        "--protected": "site",
        "--classes": "background,person",
        "--model": given.model,
        "--prompt": given.prompt,
        "--title": "SAM 2 on the Penn-Fudan pedestrians",
        "--out": given.out,
    }
    methods = ",".join(levels.partition("=")[0] for levels in given.levels)
    sets = [
        f"rows={given.images}",
        f"methods={methods}",
        *(f"levels.{levels}" for levels in given.levels if "=" in levels),
    ]
    words = [word for pair in options.items() for word in pair]
    words += [word for setting in sets for word in ("--set", f"robustness.corruption.{setting}")]
    command = ["fourfold", "audit", str(given.out / "people.csv"), *map(str, words), *more]
    print(shlex.join(command), flush=True)
    sys.exit(subprocess.run([sys.executable, "-m", *command]).returncode)


if __name__ == "__main__":
    main()
