"""Classify a picture with one of timm's pretrained ResNets.

    python examples/export_resnet.py resnet50 resnet50.onnx
    python examples/classify_picture.py resnet50.onnx photo.jpg

It downloads the names of ImageNet's classes, which needs the extra: pip install '.[examples]'.
"""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

import numpy as np

import acl

SIDE, CROP = 224, 0.95
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def class_names() -> list[str]:
    from huggingface_hub import hf_hub_download

    labels = json.loads(Path(hf_hub_download("microsoft/resnet-50", "config.json")).read_bytes())["id2label"]
    return [labels[str(number)].split(",")[0] for number in range(len(labels))]


def read_picture(path: Path) -> Any:
    """Its central square as the networks were trained to see it, in NCHW."""
    from PIL import Image, ImageOps

    with Image.open(path) as file:
        upright = ImageOps.exif_transpose(file).convert("RGB")
    square = ImageOps.fit(upright, (SIDE, SIDE), Image.Resampling.BICUBIC, bleed=(1 - CROP) / 2)
    return ((np.asarray(square) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].astype(np.float32)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("picture", type=Path, metavar="PICTURE")
    parser.add_argument("--precision", choices=("f32", "f16"), default="f32")
    arguments = parser.parse_args()
    try:
        images, names = read_picture(arguments.picture), class_names()
        session = acl.onnx.Session(arguments.model, precision=arguments.precision)
        print(f"On {session.context.device.name}. The first run compiles kernels.", file=sys.stderr)
        logits = session.run(None, {session.get_inputs()[0].name: images})[0][0]
    except ImportError as error:
        sys.exit(f"{error}; run: pip install '.[examples]'")
    except (OSError, acl.AclError) as error:
        sys.exit(f"cannot classify {arguments.picture}: {error}")
    weights = np.exp(logits - logits.max())
    for best in np.argsort(-logits)[:5]:
        print(f"{weights[best] / weights.sum():6.1%}  {names[best]}")


if __name__ == "__main__":
    main()
