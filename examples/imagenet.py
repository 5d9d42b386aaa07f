"""Audit ResNet-50 on a sample of ImageNet, at quick effort.

    python examples/imagenet.py FOLDER [OUT] [more options of fourfold audit]

The photos are from ImageNet (Deng et al., 2009), and are for research only. FOLDER holds them, loose or in one zip,
and labels.csv with the columns `file` and `class_index`. Clone https://github.com/EliSchwartz/imagenet-sample-images
as FOLDER to get one photo of each class. Their names sort in the order of the classes, so this, run there, labels them:

    import glob, pandas
    pandas.DataFrame({"file": sorted(glob.glob("*.JPEG"))}).to_csv("labels.csv", index_label="class_index")

The model is downloaded, and may have been trained on those photos. It needs the neural extra.
"""

import shlex
import subprocess
import sys
from pathlib import Path

if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    command = [
        *("fourfold", "audit", str(Path(sys.argv[1]) / "labels.csv"), "--image", "file", "--label", "class_index"),
        *("--model", "hf:microsoft/resnet-50", "--effort", "quick", "--title", "ResNet-50 on ImageNet"),
        *("--out", *(sys.argv[2:] or ["fourfold-audit/imagenet"])),
    ]
    print(shlex.join(command), flush=True)
    sys.exit(subprocess.run([sys.executable, "-m", *command]).returncode)
