"""Audit ResNet-50 on a sample of ImageNet, at quick effort.

    python examples/imagenet.py FOLDER [OUT] [more options of fourfold audit]

FOLDER holds labels.csv (`file` and `class_index`) and the photos, loose or in one zip. The model is downloaded.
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
