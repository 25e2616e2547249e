"""Turn a ResNet-18 from Hugging Face into a Caffe2 model, and classify a photograph at each optimization level.

pip install huggingface_hub safetensors
python examples/classify_photo.py PHOTO
"""

import argparse
import json
import timeit
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from model_builder import ModelBuilder
from safetensors.numpy import load_file

from recaffe.predictor import InputError, load
from recaffe.predictor.tools import PictureFormat, read_picture

WEIGHTS_REPO = "timm/resnet18.a1_in1k"
LABELS_REPO = "microsoft/resnet-50"  # has the same ImageNet classes, and names them in its configuration
PHOTO = PictureFormat(size=(224, 224), crop=True)


class ResNet18:
    """Writes the net from timm's weights, under their own names. It takes RGB values from 0 to 255."""

    def __init__(self, weights: dict[str, np.ndarray], mean: list[float], std: list[float]) -> None:
        self.weights = weights
        self.net = net = ModelBuilder("resnet18")
        x = net.op("Sub", ["data", net.weight("mean", 255 * np.array(mean))], "centred", broadcast=1, axis=1)
        x = net.op("Div", [x, net.weight("std", 255 * np.array(std))], "normalized", broadcast=1, axis=1)
        x = self.relu(self.conv_and_norm(x, "conv1", "bn1", stride=2))
        x = net.op("MaxPool", [x], "maxpool", kernel=3, stride=2, pad=1)
        for layer in (1, 2, 3, 4):
            x = self.block(x, f"layer{layer}.0", stride=1 if layer == 1 else 2)
            x = self.block(x, f"layer{layer}.1", stride=1)
        x = net.op("AveragePool", [x], "features", global_pooling=1)
        x = net.op("FC", [x, *self.parameters("fc", "weight", "bias")], "logits")
        net.op("Softmax", [x], "probabilities")

    def block(self, x: str, name: str, stride: int) -> str:
        y = self.relu(self.conv_and_norm(x, f"{name}.conv1", f"{name}.bn1", stride))
        y = self.conv_and_norm(y, f"{name}.conv2", f"{name}.bn2", stride=1)
        if stride > 1:
            x = self.conv_and_norm(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return self.relu(self.net.op("Sum", [y, x], name))

    def conv_and_norm(self, x: str, conv: str, norm: str, stride: int) -> str:
        kernel = self.weights[f"{conv}.weight"].shape[-1]
        x = self.net.op(
            "Conv", [x, *self.parameters(conv, "weight")], conv, kernel=kernel, stride=stride, pad=kernel // 2
        )
        statistics = self.parameters(norm, "weight", "bias", "running_mean", "running_var")
        return self.net.op("SpatialBN", [x, *statistics], norm, is_test=1, epsilon=1e-5)

    def relu(self, x: str) -> str:
        return self.net.op("Relu", [x], x)

    def parameters(self, layer: str, *kinds: str) -> list[str]:
        return [self.net.weight(f"{layer}.{kind}", self.weights[f"{layer}.{kind}"]) for kind in kinds]


def download_config(repo: str) -> dict:
    return json.loads(Path(hf_hub_download(repo, "config.json")).read_bytes())


def write_model(folder: Path) -> list[str]:
    """Write model.pb and labels.txt, and return the labels."""
    folder.mkdir(parents=True, exist_ok=True)
    training = download_config(WEIGHTS_REPO)["pretrained_cfg"]
    weights = load_file(hf_hub_download(WEIGHTS_REPO, "model.safetensors"))
    resnet = ResNet18(weights, training["mean"], training["std"])
    resnet.net.save(folder / "model.pb", inputs=["data"], outputs=["probabilities"])
    names = download_config(LABELS_REPO)["id2label"]
    labels = [names[str(index)] for index in range(len(names))]
    (folder / "labels.txt").write_text("\n".join(labels) + "\n", encoding="utf-8")
    return labels


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("photo", type=Path)
    parser.add_argument("--folder", type=Path, default=Path("resnet18"), help="where to write the model")
    arguments = parser.parse_args()
    try:
        inputs = {"data": read_picture(arguments.photo, PHOTO)}
    except InputError as error:
        parser.error(str(error))

    labels = write_model(arguments.folder)
    print(f"Wrote {arguments.folder / 'model.pb'}. The first run on a machine also compiles kernels.")
    for level in (0, 1, 2):
        predictor = load(arguments.folder / "model.pb", optimization=level)
        [probabilities] = predictor(inputs)["probabilities"]
        seconds = min(timeit.repeat(partial(predictor, inputs), number=1, repeat=5))
        print(f"\nLevel {level}: {len(predictor.plan(inputs).steps)} steps, {seconds * 1000:.1f} ms")
        for index in np.argsort(-probabilities)[:3]:
            print(f"{probabilities[index]:8.2%}  {labels[index]}")


if __name__ == "__main__":
    main()
