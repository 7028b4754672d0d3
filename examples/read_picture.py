"""Prints the text in a picture, with RapidOCR's three models on acl's kernels.

pip install '.[onnx]' onnxruntime rapidocr
python examples/read_picture.py receipt.png
"""

import argparse

import onnxruntime
from rapidocr import RapidOCR
from rapidocr.inference_engine.onnxruntime.provider_config import ProviderConfig

from acl.onnx import provider


def reader() -> RapidOCR:
    onnxruntime.register_execution_provider_library("acl", provider.get_library_path())
    # RapidOCR has settings only for the providers that it knows.
    ProviderConfig.get_ep_list = lambda self: [provider.get_ep_name(), "CPUExecutionProvider"]
    return RapidOCR()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Print the text in a picture.")
    parser.add_argument("picture")
    print(*reader()(parser.parse_args().picture).txts or (), sep="\n")
