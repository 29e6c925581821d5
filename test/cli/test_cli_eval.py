import json
import re
import runpy
from html.parser import HTMLParser

import pytest
from recordings import write_walk

from dbow_loop.cli.main import main
from dbow_loop.replay.folder import image_files

HOSTILE = "<img src=x onerror=a()>{{7}}$\\a$é"
RATE = 2
PLAIN = "--all-frames", "--rate", RATE


def cli(*arguments):
    return main(list(map(str, arguments)))


def metrics(folder):
    return json.loads((folder / "metrics.json").read_text())


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.text, self.tags = "", []
        self.feed(path.read_text(encoding="utf-8"))

    def handle_data(self, data):
        self.text += data

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_walk(tmp_path_factory.mktemp("eval") / HOSTILE, RATE, f"={HOSTILE}")


@pytest.fixture(scope="module")
def first(folder):
    out = folder.parent / f"run {HOSTILE}"
    assert cli("eval", folder, *PLAIN, "--out", out, "--min-recall", 50, "--max-false", 0) == 0
    return out


def test_the_report_is_one_file_in_which_names_stay_text(first):
    page = Page(first / "report.html")
    assert f"Loops in {first.parent / HOSTILE}" in page.text
    for title in (
        "Precision and recall",
        "Trajectory",
        "Similarity matrix",
        "weakest accepted",
        "at a glance",
    ):
        assert title in page.text
    assert all(each["src"].startswith("data:image/") for tag, each in page.tags if tag == "img")
    assert not {"script", "link", "a", "iframe"} & {tag for tag, _ in page.tags}
    assert sum(tag == "line" for tag, _ in page.tags) > 100
    assert not re.search(r"(?m)^=", (first / "frames.csv").read_text(encoding="utf-8"))


def test_an_earlier_run_scores_the_same_and_compares(folder, first, tmp_path, capsys):
    assert cli("run", folder, *PLAIN, "-p", "min_score:=50", "--out", tmp_path) == 0
    assert cli("eval", folder, *PLAIN, "--run", tmp_path, "--compare", first, "--min-recall", 50) == 3
    output = capsys.readouterr()
    assert "failed: recall is 0.0%" in output.err
    assert "A loop: within 1 m and 30°" in output.out
    result = metrics(tmp_path)
    assert result["compared"] == [metrics(first)]
    assert result["max_recall_at_full_precision"] == metrics(first)["max_recall_at_full_precision"]
    assert sum(row["frames"] for row in result["missed_by"]) == result["loop_frames"] > 20
    assert "Lower min_score" in Page(tmp_path / "report.html").text


def test_the_map_at_a_glance_goes_by_label_if_the_run_has_a_model(folder, tmp_path, capsys):
    images = image_files(folder)[:8]
    (tmp_path / "few").mkdir()
    for index, image in enumerate(images):
        place = tmp_path / "places" / (HOSTILE if index < 4 else "dock")
        place.mkdir(parents=True, exist_ok=True)
        for each in (place, tmp_path / "few"):
            (each / image.name).symlink_to(image)
    model = tmp_path / "places.npz"
    assert cli("labels", "train", tmp_path / "places", "--out", model) == 0
    assert cli("eval", tmp_path / "few", *PLAIN, "-p", f"label_model:={model}", "--out", tmp_path) == 0
    glance = Page(tmp_path / "report.html").text.partition("at a glance")[2]
    assert "8 of 8 keyframes" in glance
    assert re.findall(rf"(dock|{re.escape(HOSTILE)}) \d keyframes", glance) == [HOSTILE, "dock"]

    model.unlink()
    assert cli("eval", tmp_path / "few", *PLAIN, "--run", tmp_path) == 0
    assert "names no places" in capsys.readouterr().err
    assert cli("eval", tmp_path / "few", "-p", f"label_model:={model}", "--out", tmp_path / "new") == 1
    assert not (tmp_path / "new").exists()


def test_false_loops_are_all_shown_and_fail_the_gate(folder, first, tmp_path):
    (tmp_path / "pairs.txt").write_text("60 20\n")
    arguments = "--run", first, "--out", tmp_path, "--truth", tmp_path / "pairs.txt"
    assert cli("eval", folder, *PLAIN, *arguments, "--max-false", 0) == 3
    shown = [each for _, each in Page(tmp_path / "report.html").tags if each.get("class") == "verdict false"]
    assert len(shown) == metrics(tmp_path)["false_loops"] > 10


def test_without_truth_it_reports_loops_reasons_and_timing(folder, tmp_path, capsys):
    for image in sorted(folder.glob("*.jpg"))[:4]:
        (tmp_path / image.name).symlink_to(image)
    assert cli("eval", tmp_path, "-p", "appearance:=false", "--out", tmp_path / "out") == 0
    assert "no truth" in capsys.readouterr().out
    result = metrics(tmp_path / "out")
    assert "recall" not in result
    assert (result["loops"], sum(row["frames"] for row in result["stopped_by"])) == (0, 4)
    assert result["milliseconds"]["orb"]["p95"] > 0
    assert cli("eval", tmp_path, "--out", tmp_path / "out", "--max-false", 0) == 1
    assert (tmp_path / "out/report.html").exists()
    assert cli("run", tmp_path, "--out", tmp_path / "out") == 0  # and the report would now mislead
    assert not {"report.html", "metrics.json"} & {path.name for path in (tmp_path / "out").iterdir()}


def test_mistakes_are_one_line(folder, first, tmp_path, capsys):
    stamped, bag = tmp_path / "stamped.txt", tmp_path / "mocap.db3"
    bag.touch()
    stamped.write_text("0 0 0 0 0 0 0 1\n99 1 0 0 0 0 0 1\n")
    for arguments, message in [
        (["eval", folder], "give --out"),
        (["eval", first], "is a run"),
        (["eval", folder, "--run", first], "other stamps"),
        (["eval", folder, "--run", tmp_path], "no loops.csv"),
        (["eval", folder, "--run", first, "-p", "min_score:=2"], "cannot change"),
        (["eval", folder, "--out", first, "--compare", first], "would replace"),
        (["eval", folder, "--out", tmp_path, "--truth", "gone.txt"], "no truth gone.txt"),
        (["eval", folder, "--out", tmp_path, "--truth", bag], "is a bag"),
        (["eval", folder, "--out", tmp_path, "--truth", stamped], "give their rate with --rate\n"),
        (["eval", folder, "--out", tmp_path, "--min-recall", 0.9], "in percent"),
        (["eval", folder, "--out", tmp_path, "--max-false", -1], "0 or more"),
        (["eval", folder, "--run", first, "--map", tmp_path / "site.db"], "cannot change"),
        (["eval", folder, "--out", tmp_path, "--distance", "nan"], "--distance must"),
    ]:
        assert cli(*arguments) == 1
        assert message in capsys.readouterr().err


def test_it_agrees_with_the_protocol_of_the_public_data(shared_data, tmp_path):
    sequence = shared_data / "sequences/euroc"
    assert cli("eval", sequence, "--all-frames", "-p", "min_score:=0.1", "--out", tmp_path) == 0
    expected = runpy.run_path(str(shared_data.parent / "tools/score.py"))["score"](sequence, tmp_path)
    assert "metres_median_p95" in expected
    assert {key: metrics(tmp_path)[key] for key in expected} == expected
