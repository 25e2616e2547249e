"""CSV and JSON Lines as people save them, and as results."""

import csv
import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from nets import init_net, net, operator

from recaffe.predictor.cli import main

CLEAN = "id,a,b\n007,1,2.5\n008,-3,4\n"
EXPECTED = [("007", 0, [-1, -2.5]), ("008", 1, [3, -4])]
MODELS = {
    "pair": "(float[n,2] x) => (float[n,2] y) { y = Neg(x) }",
    "open": "(float[n,m] x) => (float[n,m] y) { y = Neg(x) }",
    "ids": "(int64[n,m] x) => (int64[n,m] y) { y = Neg(x) }",
    "mixed": "(float[n,1] age, string[n,1] town) => (float[n,1] y, string[n,1] z) { y = Neg(age)  z = Identity(town) }",
    "words": "(string[n] text) => (string[n] y) { y = Identity(text) }",
    "square": "(float[n,2,2] x) => (float[n,2,2] y) { y = Neg(x) }",
    "zipped": """(float[n,2] x) => (int64[n] best, seq(map(string, float)) p) {
        best = ArgMax<axis=1, keepdims=0>(x)  p = ai.onnx.ml.ZipMap<classlabels_strings=["no", "yes"]>(x) }""",
}


@pytest.fixture
def batch(need, tmp_path, monkeypatch, capsys):
    """Gives the exit status, the rows of out.jsonl, and what was said."""
    need("pyarrow")
    parser = need("onnx.parser")
    monkeypatch.chdir(tmp_path)

    def run(content, options="", model="pair", name="in.csv", output="out.jsonl"):
        if model in MODELS:
            parsed = parser.parse_model(f'<ir_version: 8, opset_import: ["": 17, "ai.onnx.ml": 1]> g {MODELS[model]}')
            Path(model).write_bytes(parsed.SerializeToString())
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        Path(output).unlink(missing_ok=True)
        with pytest.raises(SystemExit) as stop:
            main(["batch", *model.split(), "--device", "reference", "-i", name, "-o", output, *options.split()])
        lines = Path(output).read_text("utf-8").splitlines() if Path(output).exists() else []
        rows = map(json.loads, lines) if output.endswith("jsonl") else csv.DictReader(lines)
        return stop.value.code or 0, list(rows), capsys.readouterr().err

    return run


def as_json_lines(*rows):
    return "".join(f"{row if isinstance(row, str) else json.dumps(row)}\n" for row in rows)


JSON = as_json_lines({"id": "007", "a": 1, "b": 2.5}, "", {"b": 4, "a": -3, "id": "008"})
TWINS = {
    "clean.csv": (CLEAN, ""),
    "no_extension": (CLEAN.replace("\n", "\r"), ""),
    "packed.csv.gz": (gzip.compress(CLEAN.encode()), ""),
    "excel.CSV": (CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), ""),
    "unicode.txt": (CLEAN.replace(",", "\t").encode("utf-16"), ""),
    "german.csv": (CLEAN.replace(",", ";").replace(".", ","), "--decimal-comma"),
    "units.csv": ("id;Length, cm;Width, cm\n007;1;2,5\n008;-3;4\n", "--decimal-comma"),
    "names_in_quotes.csv": ('id;"a, b";"c, d"\n007;1;2.5\n008;-3;4\n', ""),
    "repeated.csv": (CLEAN, "--column a --column x=b"),
    "capital.jsonl": (as_json_lines({"id": "007", "X": [1, 2.5], "n": 0}, {"id": "008", "X": [-3, 4]}), ""),
    "quoted.csv": ('"id","a","b"\n"007","1","2,5"\n"008","-3","4"', "--decimal-comma"),
    "spaced.dat": ("a , id , b\n1, 007, 2.5 \n-3.0, 008, 4e0\n", ""),
    "spaced_quotes.csv": ('"a", "id", "b"\n"1", "007", "2.5"\n-3, 008, "4"\n', ""),
    "empty_rows.csv": ("\n,,,\nid,a,b,\n007,1,2.5,\n\n  \n,,,\n008,-3,4,\n,,,\n", ""),
    "capitals.csv": (CLEAN.upper().replace("A,", "(A),"), "--column a,b"),
    "pandas.csv": (",id,a,b\n0,007,1,2.5\n1,008,-3,4\n", ""),
    "title.csv": (f"Report\n\n{CLEAN}", "--header 3"),
    "notes.csv": (
        'id,a,b,"two\nlines"\n007,1,2.5,"é\n"\n008,-3,4,\n'.encode("cp1252"),
        "--encoding cp1252 --column a..b",
    ),
    "clean.jsonl": (JSON, ""),
    "powershell.json": (JSON.replace("\n", "\r\n").encode("utf-16"), ""),
}


@pytest.mark.parametrize("name", TWINS)
def test_a_file_gives_the_result_of_its_clean_twin(batch, name):
    status, rows, said = batch(TWINS[name][0], f"--key id {TWINS[name][1]}", name=name)
    assert (status, [(row["id"], row["row"], row["y"]) for row in rows]) == (0, EXPECTED), said


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("a;b\n1.234;2\n1;2,5\n", "such as '2,5'. Give --decimal-comma"),
        ("a,b\n1,2\n\n1,5,2,5\n", "line 4 has 4 cells"),
        ("Report\na,b\n1,2\n", "Give --header with"),
        ("Report,\na,b\n1,2\n", "Give --header with"),
        ("1,2\n3,4\n", "Give --header 0"),
        ("id,a,b\n1,2,3\n", "takes 2 values a row, but the columns for it are 3: 'id', 'a', 'b'. Give --key"),
        ("a,a\n1,2\n", "more than one column named 'a'"),
        ('a,b\n1,2\n3,"4\n5,6\n', "line 3 has a quote that is not closed"),
        ("a,é\n1,2\n".encode("cp1252"), "not UTF-8 text. Give --encoding"),
        (b"a,b\n" + b"1,2\n" * 9000 + b"\xe9,2\n", "not UTF-8 text. Give --encoding"),
        ("a,b", "has no rows"),
        ("a,b\n,\n", "has no rows"),
        ('[{"a": 1, "b": 2}]', "not JSON Lines"),
        ('{\n  "a": 1,\n  "b": 2\n}\n', "not JSON Lines"),
        (b"PK\x03\x04 and so on", "workbook"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_file_that_could_be_misread_is_refused_with_the_cause(batch, content, cause):
    status, _, said = batch(content)
    assert (status, cause in said) == (1, True), said
    assert not list(Path().glob("out*"))


def test_a_file_without_a_header_and_a_feature_with_the_inputs_name(batch):
    assert [row["y"] for row in batch("1,2\n3,4\n", "--header 0")[1]] == [[-1, -2], [-3, -4]]
    assert [row["y"] for row in batch("1,2\n3,4\n", "--header 1")[1]] == [[-3, -4]]
    assert [row["y"] for row in batch("x,y\n3,4\n")[1]] == [[-3, -4]]
    assert [row["y"] for row in batch("X,Y\n3,4\n", model="open")[1]] == [[-3, -4]]


@pytest.mark.parametrize(
    ("above", "options"), [("", "--header 0"), ("review\n", "--header 1"), ("March\n\ntext\n", "--header 3")]
)
def test_no_guess_is_made_about_the_first_line_of_text_alone(batch, above, options):
    content = f"{above}good\nbad\n"
    status, _, said = batch(content, model="words")
    assert (status, "Give --header 0" in said) == (1, True), said
    assert [row["y"] for row in batch(content, options, "words")[1]] == ["good", "bad"]


@pytest.mark.parametrize(
    ("content", "options"), [("Text\ngood\n", ""), ("a\ngood\n", "--column a"), ("a,id\ngood,x\n", "--key id")]
)
def test_a_known_name_shows_the_header_of_text(batch, content, options):
    assert [row["y"] for row in batch(content, options, "words")[1]] == ["good"]


def test_quotes_after_a_space_are_no_part_of_the_text(batch):
    rows = batch('age, town\n1, "a ""b"""\n2, 5" nail\n3, ""\n', model="mixed")[1]
    assert [row["z"] for row in rows] == [['a "b"'], ['5" nail'], [""]]


@pytest.mark.parametrize("content", ['age,town\n1,a\n2,"Hi" she said\n', 'age\ttown\n1\ta\n"2"5\tb\n'])
def test_a_cell_that_goes_on_after_its_quotes_is_refused(batch, content):
    status, rows, said = batch(content, model="mixed")
    assert (status, rows, "line 3 has a quote" in said) == (1, [], True), said


def test_quotes_within_a_cell_reach_the_model(batch):
    rows = batch('age,town\n1,"""Hi"" she said"\n2,she said "Hi"\n', model="mixed")[1]
    assert [row["z"] for row in rows] == [['"Hi" she said'], ['she said "Hi"']]


def test_a_key_of_any_kind_of_list_is_valid_json(batch, need):
    pa, values = need("pyarrow"), [[0.1, float("nan")]]
    keys = {"a": pa.array(values, pa.large_list(pa.float32())), "b": pa.array(values, pa.list_(pa.float32(), 2))}
    need("pyarrow.parquet").write_table(pa.table({"x": [[1.0, 2.0]], **keys}), "made")
    (row,) = batch(Path("made").read_bytes(), "--key a --key b")[1]
    assert row["a"] == row["b"] == [0.1, None]


def test_a_decimal_comma_is_not_taken_for_the_separator(batch):
    def results(content, options):
        return [row["y"] for row in batch(content, f"--decimal-comma {options}", model="open")[1]]

    assert results("1,5\n2,5\n", "--header 0") == results("a\n1,5\n2,5\n", "") == [[-1.5], [-2.5]]
    assert results("1,5;2,5\n", "--header 0") == results('"1,5","2,5"\n', "--header 0") == [[-1.5, -2.5]]
    assert "Give --decimal-comma" in batch("a\n1,5\n", model="open")[2]


def test_faulty_cells_cost_their_rows_and_empty_ones_may_be_given_a_value(batch):
    content = "a,b\n1,\n#DIV/0!,2\n1_0,2\n1e99,2\nTRUE,NaN\n5,n/a\n"
    status, rows, said = batch(content)
    assert (status, [(row["row"], row["y"]) for row in rows]) == (3, [(4, [-1, None])])
    skipped = map(json.loads, Path("out.jsonl.skipped.jsonl").read_text().splitlines())
    assert sorted(row["row"] for row in skipped) == [0, 1, 2, 3, 5]
    assert "row 1: column 'a': '#DIV/0!' is not a number" in said
    assert "row 0: column 'b': a value is null or empty. Give --missing nan" in said
    assert [row["y"] for row in batch(content, "--missing 9")[1]] == [[-1, -9], [-1, None], [-5, -9]]
    assert "'1.234' is not a number with a decimal comma" in batch("a;b\n1,5;2\n1.234;2\n", "--decimal-comma")[2]
    assert batch("a,b\n1,2\n")[0] == 0
    assert not Path("out.jsonl.skipped.jsonl").exists()


@pytest.mark.parametrize("form", ["{},{}\n", '{{"a": {}, "b": {}}}\n'])
def test_a_column_may_turn_to_floats_long_after_its_first_block(batch, form):
    padded = form.format(1, "2" + " " * 1000)
    status, rows, _ = batch("a,b\n" * ("a" not in form) + padded * 2500 + form.format(0.5, 2))
    assert (status, len(rows), rows[-1]["y"]) == (0, 2501, [-0.5, -2])


def test_whole_numbers_stay_exact_and_fractions_are_not_cut_off(batch):
    status, rows, said = batch(f"a,b\n{2**62 + 1},12.0\n1.5,2\n", model="ids")
    assert (status, [row["y"] for row in rows]) == (3, [[-(2**62) - 1, -12]])
    assert "'1.5' is not a whole number" in said
    lists = as_json_lines({"x": [2**62 + 1]}, {"x": [1, 2]})
    assert [row["y"] for row in batch(lists, model="ids", output="out.csv")[1]] == [f"[{-(2**62) - 1}]", "[-1, -2]"]


def test_a_faulty_line_of_json_costs_its_row_and_a_date_stays_text(batch):
    good = {"id": "2024-01-31", "x": [1, 2.5]}
    content = as_json_lines({"id": "a", "x": "none"}, good, '{"id": "b", "x": [1,', "null", {"id": "c"}, good)
    status, rows, said = batch(content, "--key id")
    assert (status, [(row["row"], row["id"]) for row in rows]) == (3, [(1, "2024-01-31"), (5, "2024-01-31")])
    assert said.count("warning: skipped") == 4
    assert "'null' cannot be read: it is not one whole JSON object" in said


def test_a_net_without_types_gets_those_that_it_asks_for(batch, need):
    Path("init").write_bytes(init_net(w=np.float32([[1, 10]]), b=np.float32([0])).SerializeToString())
    Path("dense").write_bytes(net(operator("FC", ["x", "w", "b"], "y")).SerializeToString())
    Path("lookup").write_bytes(net(operator("Gather", ["w", "x"], "y")).SerializeToString())
    integers = need("pandas").DataFrame({"a": [1], "b": [2]}).to_parquet()
    assert batch(integers, model="init dense", name="in.parquet")[1][0]["y"] == [21]
    assert batch("x\n0\n", model="init lookup --outputs y")[1][0]["y"] == [1, 10]


def test_text_goes_in_and_stays_text_in_csv(batch):
    content = 'town,age,id\n"=1+1",30,007\n"a,""b""",40,-5\n,50,@x\n'
    status, rows, _ = batch(content, "--key id", "mixed", output="out.csv")
    expected = [("007", "-30", "'=1+1"), ("-5", "-40", 'a,"b"'), ("'@x", "-50", "")]
    assert (status, [(row["id"], row["y"], row["z"]) for row in rows]) == (0, expected)
    assert '"007"' in Path("out.csv").read_text()
    nulls = as_json_lines({"town": None, "age": None}, {"town": "Bern", "age": 1})
    assert [(row["y"], row["z"]) for row in batch(nulls, "--missing 7", "mixed")[1]] == [([-7], [""]), ([-1], ["Bern"])]
    assert [row["z"] for row in batch(content, model="mixed")[1]] == [["=1+1"], ['a,"b"'], [""]]


def test_features_take_the_inputs_shape_and_a_tensor_gets_a_column_for_each_element(batch):
    (row,) = batch("a,b,c,d\n0.1,2,3,4\n", model="square", output="out.csv")[1]
    assert row == {"file": "in.csv", "row": "0", "y_0_0": "-0.1", "y_0_1": "-2", "y_1_0": "-3", "y_1_1": "-4"}
    assert batch("a,b,c,d\n0.1,2,3,4\n", model="square")[1][0]["y"] == [[-0.1, -2], [-3, -4]]


def test_labels_and_top_classes(batch):
    def results(options, model="pair", **others):
        return [dict(list(row.items())[2:]) for row in batch("a,b\n1,2\n4,3\n", options, model, **others)[1]]

    Path("labels").write_text("cat\ndog\n")
    assert results("--labels labels") == [{"label": "cat", "score": -1}, {"label": "dog", "score": -3}]
    assert results("--top 5")[1] == {"class": 1, "score": -3, "class_2": 0, "score_2": -4}
    assert results("--top 1", "zipped")[0] == {"best": 1, "label": "yes", "score": 2}
    assert results("", "zipped")[0] == {"best": 1, "p": {"no": 1, "yes": 2}}
    assert results("", "zipped", output="out.csv")[0] == {"best": "1", "p_no": "1", "p_yes": "2"}
    assert batch("a,b\nNaN,NaN\n", "--labels labels")[1][0]["label"] is None
    Path("labels").write_text("cat\ndog\nhen\n")
    assert "there are 3 labels, but no output has that many" in batch("a,b\n1,2\n", "--labels labels")[2]
    assert "no top classes" in batch("a,b\n1,2\n", "--top 1", "ids")[2]
