"""Uses of libraries that know nothing of recaffe. `python library_jobs.py JOB FILE` pickles a job's results."""

import pickle
import sys
from pathlib import Path

import numpy as np
import onnxruntime

SENTENCES = [
    "The quick brown fox jumps over the lazy dog.",
    "Invoice 2041 is due on 17 March",
    "Rain",
    "A runtime is reached through libraries, and each of them makes its own requests.",
]


def rapidocr():
    from PIL import Image, ImageDraw, ImageFont
    from rapidocr import RapidOCR

    engine, pages = RapidOCR(), []
    for size, lines in ((720, 200), SENTENCES[:2]), ((480, 320), SENTENCES[1:3]):
        page = Image.new("RGB", size, "white")
        ImageDraw.Draw(page).multiline_text((20, 30), "\n".join(lines), "black", ImageFont.load_default(28), spacing=40)
        pages.append(engine(page))
    exact = [(page.txts, page.boxes.tolist()) for page in pages]
    assert exact[1][0] == tuple(SENTENCES[1:3])
    return exact, [np.array(page.scores) for page in pages]


def magika():
    from magika import Magika

    files = [Path(__file__), Path(sys.executable).resolve(), *sorted(Path(__file__).parents[2].glob("[Rp]*.*"))]
    results = Magika().identify_paths(files)
    assert results[0].output.label == "python"
    return [str(result.output.label) for result in results], [np.array([result.score for result in results])]


def piper():
    from huggingface_hub import hf_hub_download
    from piper import PiperVoice, SynthesisConfig

    name = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    voice = PiperVoice.load(*(hf_hub_download("rhasspy/piper-voices", file) for file in (name, f"{name}.json")))
    without_noise = SynthesisConfig(noise_scale=0, noise_w_scale=0)
    sounds = [chunk.audio_float_array for text in SENTENCES[:3] for chunk in voice.synthesize(text, without_noise)]
    return [len(sound) for sound in sounds], sounds


def fastembed():
    from fastembed import TextEmbedding
    from fastembed.common.model_description import ModelSource, PoolingType

    name = "Xenova/all-MiniLM-L6-v2"
    TextEmbedding.add_custom_model(name, PoolingType.MEAN, True, ModelSource(hf=name), dim=384)
    model = TextEmbedding(name)
    vectors = [*model.embed(SENTENCES, batch_size=3), *model.embed(SENTENCES, batch_size=1, parallel=2)]
    return len(vectors), vectors


if __name__ == "__main__":
    job, file = sys.argv[1:]
    Path(file).write_bytes(pickle.dumps((onnxruntime.get_build_info(), *globals()[job]())))
