"""A job that is cut short goes on where it was, and destroys nothing."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from graphs import noise
from nets import init_net, net, operator
from text_models import parsed

from recaffe.predictor import DeviceError, InputError, Predictor, make_predictor_config

TESTS = Path(__file__).parents[1]
OUTPUTS = ["out", "out.csv"]


def scaling(factor=2, kind="Mul"):
    weights = init_net(w=np.float32([factor]))
    return make_predictor_config(weights, net(operator(kind, ["x", "w"], "y", broadcast=1)), device="reference")


def interrupt(progress):
    raise KeyboardInterrupt


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def job(pq, need, tmp_path):
    """Scores three files, and gives the numbers of the chunks that it has written."""
    (tmp_path / "data").mkdir()
    for index in range(3):
        np.save(tmp_path / f"data/{index}.npy", np.float32([index, index + 0.5]))

    def run(output, config=None, data="data", **options):
        written = []
        options.setdefault("on_progress", lambda progress: written.append(progress.part.number))
        need("recaffe.predictor.tools.batch").score(config or scaling(), tmp_path / data, tmp_path / output, **options)
        return written

    return run


@pytest.fixture
def begun(job):
    def begin(output, **options):
        with pytest.raises(KeyboardInterrupt):
            job(output, on_progress=interrupt, **options)

    return begin


KILLS = [("out", "SIGKILL", 11), pytest.param("out.csv", "SIGTERM", 17, marks=pytest.mark.slow)]
if stride := os.environ.get("RECAFFE_KILL_STRIDE"):
    KILLS = [(output, signal, int(stride)) for output in OUTPUTS for signal in ("SIGKILL", "SIGTERM")]


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.parametrize(("output", "signal", "stride"), KILLS)
def test_a_process_is_killed_before_each_step_on_the_disk(need, tmp_path, output, signal, stride):
    need("pandas")
    command = [sys.executable, "-m", "tools.killed_jobs", tmp_path, output, signal, str(stride)]
    result = subprocess.run(command, cwd=TESTS, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert int(result.stdout) * stride > 30


@pytest.mark.parametrize("output", OUTPUTS)
def test_only_what_is_left_is_scored_though_threads_and_places_differ(job, begun, tmp_path, output):
    begun(output)
    shutil.copytree(tmp_path / "data", tmp_path / "copy", copy_function=shutil.copyfile)
    assert job(output, replace(scaling(), threads=3), "copy") == [1, 2]
    finished = contents(tmp_path)
    assert job(output) == []
    assert contents(tmp_path) == finished


@pytest.mark.slow
def test_a_model_is_known_by_its_content_in_any_process_with_or_without_the_cache(need, tmp_path):
    need("pyarrow")
    graph = """(float[n,2] x) => (float[n,2] y) { y = If(yes) <then_branch = a () => (float[n,2] p) { p = Add(x, w) },
        else_branch = b () => (float[n,2] q) { q = Neg(x) }> }"""
    model = parsed(f"g {graph}", 17, w=noise(2), yes=True)
    np.save(tmp_path / "x.npy", noise(3, 2))
    for name in "a.onnx", "copy.onnx":
        onnx.save(model, tmp_path / name)
    for seed, (name, cache) in enumerate([("a.onnx", "on"), ("a.onnx", "on"), ("copy.onnx", "off")]):
        command = [sys.executable, "-m", "recaffe.predictor.cli", "batch", name, "-i", "x.npy", "-o", "out"]
        environment = os.environ | {"PYTHONHASHSEED": str(seed), "RECAFFE_MODEL_CACHE": cache}
        result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert (result.returncode, "had finished" in result.stderr) == (0, seed > 0), result.stderr


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("state", ["unfinished", "finished"])
def test_another_model_option_or_data_set_is_refused(job, begun, tmp_path, output, state):
    (job if state == "finished" else begun)(output)
    before = contents(tmp_path)
    for cause, options in [
        ("the model", {"config": scaling(3)}),
        ("the model", {"config": scaling(kind="Add")}),
        ("the option 'optimization'", {"config": replace(scaling(), optimization=1)}),
        ("the option 'batch size'", {"batch_size": 1}),
    ]:
        with pytest.raises(InputError, match=f"job's {state} results. What differs: {cause}"):
            job(output, **options)
    assert contents(tmp_path) == before
    times = (tmp_path / "data/0.npy").stat()
    np.save(tmp_path / "data/0.npy", np.float32([8, 9]))
    os.utime(tmp_path / "data/0.npy", ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(InputError, match="What differs: the data"):
        job(output)


def test_data_that_changes_under_the_job_stops_it(job, pq, tmp_path):
    original = (file := tmp_path / "data/1.npy").read_bytes()
    with pytest.raises(InputError, match=r"1\.npy has changed since the job began"):
        job("out", on_progress=lambda progress: np.save(file, np.ones(3, "f4")))
    file.write_bytes(original)
    with pytest.raises(InputError, match=r"2\.npy could be read when the job began"):
        job("out", on_progress=lambda progress: (tmp_path / "data/2.npy").rename(tmp_path / "away"))
    (tmp_path / "away").rename(tmp_path / "data/2.npy")
    assert job("out") == [2]
    assert pq.read_table(tmp_path / "out")["y"].to_pylist() == [0, 1, 2, 3, 4, 5]


def test_readers_refuse_an_unfinished_folder_and_a_damaged_part_is_made_again(job, begun, pq, need, tmp_path):
    begun("out")
    for read in pq.read_table, need("pandas").read_parquet:
        with pytest.raises(ValueError, match=r"UNFINISHED\.parquet"):
            read(tmp_path / "out")
    (tmp_path / "out/part-000000.parquet").write_bytes(b"PAR1")
    assert job("out") == [0, 1, 2]
    assert [x.name for x in (tmp_path / "out").glob("[!p]*")] == ["_SUCCESS"]  # polars reads any file that has bytes
    (tmp_path / "out/part-000001.parquet").unlink()
    with pytest.raises(InputError, match="is not replaced"):
        job("out")


@pytest.mark.parametrize("output", OUTPUTS)
def test_a_second_job_is_turned_away_while_the_first_runs(job, output):
    def start_another(progress):
        with pytest.raises(InputError, match="another job is writing"):
            job(output)

    job(output, on_progress=start_another)
    assert job(output) == []


def test_no_file_of_anybody_elses_is_replaced(job, tmp_path):
    (tmp_path / "rows.csv").write_text("x\n1\n")
    (tmp_path / "mine.csv.unfinished").mkdir()
    (tmp_path / "mine.csv.unfinished/part-000000.parquet").write_text("mine")
    before = contents(tmp_path)
    for output, data, cause in [
        ("rows.csv", "rows.csv", "is the input"),
        ("rows.csv", "data", "exists, and is not replaced"),
        ("mine.csv", "data", "not an empty folder"),
        ("out.xlsx", "data", "not written as .xlsx"),
    ]:
        with pytest.raises(InputError, match=cause):
            job(output, data=data)
    assert contents(tmp_path) == before
    with pytest.raises(InputError, match="exists, and is not replaced"):
        job("late.csv", on_progress=lambda progress: (tmp_path / "late.csv").write_text("mine"))
    assert (tmp_path / "late.csv").read_text() == "mine"
    (tmp_path / "late.csv").unlink()
    assert job("late.csv") == []


@pytest.mark.parametrize("output", ["data/out", "data/out.csv"])
def test_results_inside_the_datas_folder_are_no_data(job, begun, output):
    begun(output)
    assert (job(output), job(output)) == ([1, 2], [])


def test_results_are_data_for_another_job_once_they_are_finished(job, begun):
    begun("first")
    with pytest.raises(InputError, match="a job that has not finished"):
        job("second", data="first", columns={"x": ["y"]})
    job("first")
    assert job("second", data="first", columns={"x": ["y"]}) == [0, 1, 2]


def test_a_disk_that_takes_no_more_costs_no_finished_chunk(job, need, tmp_path):
    resource = pytest.importorskip("resource")
    for index in 1, 2:
        np.save(tmp_path / f"data/{index}.npy", noise(4000))
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    for most, parts in (8000, 1), (60_000, 3):  # too little for a part, and then for the whole
        resource.setrlimit(resource.RLIMIT_FSIZE, (most, limits[1]))
        try:
            with pytest.raises(DeviceError, match="cannot be written"):
                job("out.csv")
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        assert not [*tmp_path.glob("out.csv"), *tmp_path.rglob(".*")]
        assert len([*tmp_path.glob("*/part-*")]) == parts
    assert job("out.csv") == []
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 8003


@pytest.mark.parametrize("name", ["one.parquet", "several.parquet", "rows.csv", "rows.jsonl"])
def test_a_long_table_is_cut_and_gives_the_same_bits_wherever_it_was_resumed(job, begun, need, pq, tmp_path, name):
    frame = need("pandas").DataFrame(noise(10_000, 8), columns=list("abcdefgh"))
    frame.iloc[4095:4097, 3] = None
    if name.endswith("parquet"):
        frame.to_parquet(tmp_path / name, row_group_size=3000 if "several" in name else None)
    elif name.endswith("csv"):
        frame.to_csv(tmp_path / name)
    else:
        frame.to_json(tmp_path / name, orient="records", lines=True)
    config = make_predictor_config(init_net(w=noise(3, 8), b=noise(3)), net(operator("FC", ["x", "w", "b"], "y")))
    assert job("whole.parquet", config, name) == [0, 1, 2]
    for _ in range(2):
        begun("cut.parquet", config=config, data=name)
    assert job("cut.parquet", config, name) == [2]
    whole = pq.read_table(tmp_path / "whole.parquet")
    assert pq.read_table(tmp_path / "cut.parquet") == whole
    assert whole["row"].to_pylist() == [*range(4095), *range(4097, 10_000)]
    np.testing.assert_allclose(whole["y"].to_pylist(), Predictor(config)(frame.dropna().to_numpy())[0], atol=1e-5)
