"""Transcribe a WAV file with Whisper, as optimum exports it.

pip install ".[onnx]" "optimum-onnx[onnxruntime]" soundfile soxr tokenizers
optimum-cli export onnx -m openai/whisper-tiny --task automatic-speech-recognition-with-past whisper
python examples/transcribe.py whisper speech.wav
"""

import argparse
import json
import sys
from pathlib import Path

import numpy as np
import soundfile
import soxr
from tokenizers import Tokenizer

from recaffe.predictor import RecaffeError, load

RATE = 16_000
WINDOW, HOP = 400, 160
PIECE = 30 * RATE
"""The encoder hears so many samples at a time."""


def read_sound(path: Path) -> np.ndarray:
    """One channel at Whisper's rate."""
    with path.open("rb") as file:
        samples, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return soxr.resample(samples.mean(axis=1), rate, RATE) if rate != RATE else samples.mean(axis=1)


def mel_filters(bands: int) -> np.ndarray:
    """Triangles of equal area on Slaney's scale, which is linear up to 15 mels at 1 kHz and logarithmic from there."""
    step = np.log(6.4) / 27
    mels = np.linspace(0, 15 + np.log(RATE / 2 / 1000) / step, bands + 2)
    corners = np.where(mels < 15, mels * 1000 / 15, 1000 * np.exp((mels - 15) * step))
    hertz = np.fft.rfftfreq(WINDOW, 1 / RATE)
    triangles = np.lib.stride_tricks.sliding_window_view(corners, 3)
    return np.array([np.interp(hertz, own, [0, 2 / (own[2] - own[0]), 0]) for own in triangles])


def log_mel(samples: np.ndarray, bands: int) -> np.ndarray:
    """[1, bands, 3000], for up to 30 seconds."""
    padded = np.pad(np.pad(samples, (0, PIECE - len(samples))), WINDOW // 2, "reflect")
    frames = np.lib.stride_tricks.sliding_window_view(padded, WINDOW)[:PIECE:HOP]
    power = np.abs(np.fft.rfft(frames * np.hanning(WINDOW + 1)[:-1])) ** 2
    levels = np.log10(np.maximum(mel_filters(bands) @ power.T, 1e-10))
    return (np.maximum(levels, levels.max() - 8)[None] / 4 + 1).astype(np.float32)


class Whisper:
    def __init__(self, folder: Path) -> None:
        self.settings = json.loads((folder / "generation_config.json").read_bytes())
        self.bands = json.loads((folder / "preprocessor_config.json").read_bytes())["feature_size"]
        self.encoder, self.decoder = load(folder / "encoder_model.onnx"), load(folder / "decoder_model_merged.onnx")
        self.tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        if hasattr(self.tokenizer, "compile"):  # from version 1 on
            self.tokenizer = self.tokenizer.compile()

    def transcribe(self, samples: np.ndarray, language: int | None) -> str:
        settings = self.settings
        (heard,) = self.encoder(log_mel(samples, self.bands))
        prompt = [settings["decoder_start_token_id"]]
        if languages := list(settings.get("lang_to_id", {}).values()):
            language = language or languages[self.step(heard, prompt, {}, 0)[languages].argmax()]
            prompt += [language, settings["task_to_id"]["transcribe"]]
        prompt.append(settings["no_timestamps_token_id"])

        cache: dict[str, np.ndarray] = {}
        logits, tokens = self.step(heard, prompt, cache, 0), []
        logits[settings.get("begin_suppress_tokens") or []] = -np.inf
        for seen in range(len(prompt), settings["max_length"]):
            logits[settings.get("suppress_tokens") or []] = logits[settings["eos_token_id"] + 1 :] = -np.inf
            if (token := int(logits.argmax())) == settings["eos_token_id"]:
                break
            tokens.append(token)
            logits = self.step(heard, [token], cache, seen)
        return self.tokenizer.decode(tokens).strip()

    def step(self, heard: np.ndarray, tokens: list[int], cache: dict[str, np.ndarray], seen: int) -> np.ndarray:
        """The logits after `tokens`, which follow `seen` others. It brings `cache` up to date."""
        inputs = {
            "input_ids": np.array([tokens]),
            "encoder_hidden_states": heard,
            "use_cache_branch": np.array([seen > 0]),
            "cache_position": np.arange(seen, seen + len(tokens)),
        }
        pasts = [name for name in self.decoder.input_names if name.startswith("past_key_values")]
        if not seen:
            _, heads, _, features = self.decoder.config.declared[pasts[0]].shape
            cache |= dict.fromkeys(pasts, np.zeros((1, heads, 0, features), np.float32))
        outputs = self.decoder({name: (inputs | cache)[name] for name in self.decoder.input_names})
        for name in pasts:
            if not seen or ".decoder." in name:  # the keys of the sound are made by the first call alone
                cache[name] = outputs[name.replace("past_key_values", "present")]
        return outputs["logits"][0, -1]


def main() -> None:
    parser = argparse.ArgumentParser(description="Transcribe a WAV file with Whisper.")
    parser.add_argument("folder", type=Path, help="as optimum exports it")
    parser.add_argument("sound", type=Path, help="of any sample rate and number of channels")
    parser.add_argument("--language", help="such as en or de; by default, it is detected")
    arguments = parser.parse_args()

    try:
        samples, whisper = read_sound(arguments.sound), Whisper(arguments.folder)
    except soundfile.LibsndfileError as error:
        sys.exit(f"{arguments.sound}: {error.error_string}")
    except (OSError, RecaffeError) as error:
        sys.exit(str(error))
    languages = whisper.settings.get("lang_to_id") or {"<|en|>": None}
    if arguments.language and f"<|{arguments.language}|>" not in languages:
        sys.exit(f"the model's languages are: {', '.join(name.strip('<|>') for name in languages)}")
    for start in range(0, len(samples), PIECE):
        print(
            whisper.transcribe(samples[start : start + PIECE], languages.get(f"<|{arguments.language}|>")), flush=True
        )


if __name__ == "__main__":
    main()
