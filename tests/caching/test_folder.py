"""The cache is private and bounded, and whatever happens to it costs only time."""

import errno
import os
import re
import shutil
import stat
import subprocess
import sys
import threading
import warnings
from pathlib import Path

import numpy as np
import pytest
from nets import init_net, net, operator
from systems import needs_modes, needs_named_pipes

from recaffe.predictor import FallbackWarning, InputError, load
from recaffe.predictor.caching import entry, housekeeping
from recaffe.predictor.cli import main
from recaffe.proto.base.cache import read_entry, write_entry
from recaffe.proto.base.errors import forget_warnings

IDS = np.array([3, 299, 0])
WORKER = """
import sys, numpy as np, recaffe
predictor = recaffe.load(sys.argv[1])
print(predictor(np.array([3, 299, 0]))[0].tobytes().hex(), predictor.plans_made, flush=True)
sys.stdin.read()
"""


def files_of(cache):
    return sorted(cache.glob("models/*/*"))


def start(model, expected=None):
    """Returns how many plans it took."""
    predictor = load(model)
    (y,) = predictor(IDS)
    np.testing.assert_array_equal(y, load(model, release_weights=False)(IDS)[0] if expected is None else expected)
    return predictor.plans_made


def workers(model, count):
    command = [sys.executable, "-c", WORKER, model]
    return [subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) for _ in range(count)]


@pytest.mark.parametrize("damage", ["flipped", "cut", "empty", "gone"])
def test_each_damaged_file_is_mended(embedder, cache, damage):
    (expected,) = load(model := embedder(), release_weights=False)(IDS)
    start(model, expected)
    for file in files_of(cache):
        content = bytearray(file.read_bytes())
        content[len(content) // 2] ^= 64
        file.unlink()  # an earlier predictor may still map it
        if damage != "gone":
            file.write_bytes({"flipped": content, "cut": content[: len(content) // 2], "empty": b""}[damage])
        start(model, expected)
        assert start(model, expected) == 0


def test_a_cleared_cache_does_not_harm_a_running_predictor(embedder, cache):
    start(model := embedder())
    predictor, (expected,) = load(model), load(model)(IDS)
    predictor(IDS)
    shutil.rmtree(cache, ignore_errors=True)
    shutil.rmtree(model)
    np.testing.assert_array_equal(predictor(IDS.astype(np.int32))[0], expected)
    assert predictor.plans_made == 1
    assert sys.platform == "win32" or not files_of(cache)


def test_leftovers_go_when_a_plan_is_added(embedder, cache):
    start(model := embedder())
    needed = files_of(cache)
    draft, orphan, young = (needed[0].with_name(name) for name in (".draft-00", "0" * 32, ".draft-01"))
    for file in draft, orphan, young:
        file.touch()
    for file in *needed, draft, orphan:
        os.utime(file, (0, 0))
    load(model, threads=5)(IDS)
    assert not {draft, orphan} & {*files_of(cache)}
    assert {*needed, young} <= {*files_of(cache)}


def test_a_small_disk_is_used(embedder, monkeypatch):
    usage = shutil.disk_usage(".")._replace(total=2**29, free=2**29)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    start(model := embedder())
    assert start(model) == 0


@pytest.mark.parametrize("writes", range(5))
def test_a_disk_that_fills_up_leaves_no_draft(embedder, cache, monkeypatch, writes):
    replace, left = Path.replace, iter(range(writes))

    def fill_up(draft, target):
        if next(left, None) is None:
            raise OSError(errno.ENOSPC, "No space left on device")
        return replace(draft, target)

    with monkeypatch.context() as full:
        full.setattr(Path, "replace", fill_up)
        start(model := embedder())
    assert not [file for file in files_of(cache) if file.name.startswith(".")]
    start(model)
    assert start(model) == 0


def test_a_read_only_cache_serves_what_it_has(embedder, monkeypatch):
    def refuse(*arguments):
        raise OSError(errno.EROFS, "Read-only file system")

    start(model := embedder())
    embedder()  # as in a container, the files have the same content and other stamps
    monkeypatch.setattr(entry, "new_entry", refuse)
    monkeypatch.setattr(os, "utime", refuse)
    assert start(model) == 0


@pytest.mark.slow
def test_processes_that_start_together_agree_and_later_ones_share_their_pages(embedder, cache):
    model = embedder()
    answers = {worker.communicate()[0].split()[0] for worker in workers(model, 3)}
    assert answers == {load(model, release_weights=False)(IDS)[0].tobytes().hex()}
    later = workers(model, 2)
    assert {worker.stdout.readline() for worker in later} == {f"{min(answers)} 0\n"}
    if sys.platform == "linux":
        mapped = rf"r--s \S+ \S+ (\d+) +{re.escape(str(cache))}"
        inodes = [set(re.findall(mapped, Path(f"/proc/{worker.pid}/maps").read_text())) for worker in later]
        assert inodes[0] == inodes[1] != set()
    for worker in later:
        worker.communicate()


@needs_modes
def test_only_its_owner_can_read_it(embedder, cache):
    umask = os.umask(0)
    try:
        start(embedder())
    finally:
        os.umask(umask)
    assert {stat.S_IMODE(path.stat().st_mode) for path in (cache, *cache.rglob("*"))} == {0o700, 0o600}


@needs_modes
@pytest.mark.parametrize("exposed", ["..", ".", "models", "entry"])
def test_nothing_is_read_from_a_folder_that_others_can_write(embedder, cache, exposed):
    start(model := embedder())
    folder = files_of(cache)[0].parent if exposed == "entry" else cache / exposed
    folder.chmod(0o777)
    forget_warnings()
    with pytest.warns(FallbackWarning, match="another user can write to"):
        assert start(model) == 1


@needs_modes
def test_nothing_is_written_to_a_folder_that_has_been_opened_meanwhile(embedder, cache):
    predictor, before = load(embedder()), files_of(cache)
    (cache / "models").chmod(0o777)
    forget_warnings()
    with warnings.catch_warnings(action="ignore", category=FallbackWarning):
        predictor(IDS)
    assert files_of(cache) == before


@needs_modes
def test_a_shared_folder_with_the_sticky_bit_may_hold_it(embedder, cache):
    cache.parent.chmod(0o1777)
    start(model := embedder())
    assert start(model) == 0


def test_what_was_not_a_file_is_not_written(embedder, cache):
    init, predict = embedder() / "init.pb", embedder() / "predict.pb"
    load(init.read_bytes(), predict)(IDS)
    load(init, predict.read_bytes(), release_weights=True)(IDS)
    load(init, predict, release_weights=False)(IDS)
    load(predict, parent=load(init.read_bytes(), predict).config.workspace, run_init=False)(IDS)
    assert not files_of(cache)


@needs_named_pipes
def test_a_pipe_is_read_once_and_not_kept(embedder, cache, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    model = embedder()
    threading.Thread(target=pipe.write_bytes, args=[(model / "init.pb").read_bytes()]).start()
    assert load(pipe, model / "predict.pb")(IDS)[0].shape == (3, 192)
    assert not files_of(cache)


def test_the_switch(embedder, cache, monkeypatch):
    monkeypatch.setenv("RECAFFE_MODEL_CACHE", "off")
    model = embedder()
    assert (start(model), files_of(cache)) == (1, [])
    monkeypatch.setenv("RECAFFE_MODEL_CACHE", "on")
    start(model)
    monkeypatch.setenv("RECAFFE_MODEL_CACHE", "0")
    assert start(model) == 1
    monkeypatch.setenv("RECAFFE_MODEL_CACHE", "never")
    with pytest.raises(InputError, match="RECAFFE_MODEL_CACHE must be on or off"):
        load(model)


def test_the_least_recently_used_go_first(embedder, cache, monkeypatch):
    first, second, third = (embedder(name=name) for name in "abc")
    for model in first, second:
        start(model)
    for age, holding in enumerate(housekeeping.holdings(cache)):
        os.utime(holding.folder, (age, age))
    start(first)
    limit = sum(holding.nbytes for holding in housekeeping.holdings(cache)) + 50_000
    monkeypatch.setenv("RECAFFE_MAX_CACHE_BYTES", str(limit))
    start(third)
    kept = housekeeping.holdings(cache)
    assert {holding.sources for holding in kept} - {()} == {(str(first),), (str(third),)}
    assert sum(holding.nbytes for holding in kept) <= limit


def test_reading_a_kernel_counts_as_a_use(cache):
    write_entry(name := f"kernels/{'0' * 16}/kernel.o", b"code")
    os.utime((cache / name).parent, (0, 0))
    assert read_entry(name) == b"code"
    assert [holding.last_use > 0 for holding in housekeeping.holdings(cache)] == [True]


def test_a_model_that_is_too_large_pushes_out_no_other(embedder, save, cache, monkeypatch):
    small = save(init_net(b=np.ones(3, "i8")), net(operator("Add", ["ids", "b"], "y")), "small")
    start(small)
    monkeypatch.setenv("RECAFFE_MAX_CACHE_BYTES", "200000")
    start(embedder())
    assert start(small) == 0
    assert sum(file.stat().st_size for file in files_of(cache)) <= 200_000


def test_the_weights_of_a_deleted_model_go_too(embedder, cache, monkeypatch):
    start(gone := embedder(name="gone"))
    shutil.rmtree(gone)
    monkeypatch.setattr(housekeeping, "SWEEP_SECONDS", 0)
    start(model := embedder())
    assert [holding.sources for holding in housekeeping.holdings(cache) if holding.sources] == [(str(model),)]


def test_the_commands_fill_list_and_clear_it(embedder, cache, capsys):
    def printed(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main(list(map(str, arguments)))
        return capsys.readouterr().out

    model = embedder()
    subprocess.run([sys.executable, "-m", "recaffe.predictor.cli", "warm", model, "--shape", "1..9:int64"], check=True)
    assert [worker.communicate()[0].split()[1] for worker in workers(model, 1)] == ["0"]
    assert str(model) in printed("cache")
    (own := cache / "models" / ("0" * 32)).mkdir()
    assert "Removed" in printed("cache", "clear")
    assert "is empty" in printed("cache")
    assert own.exists()
