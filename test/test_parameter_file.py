import json
import os
import re
import runpy
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dbow_loop.config import Config
from dbow_loop.errors import ConfigError
from dbow_loop.parameter_file import _matches, load_config, read_parameters, write_config

ROOT = Path(__file__).resolve().parents[1]
quick = settings(max_examples=150, derandomize=True, deadline=None)

DUMP = """\
/robot/dbow_loop:
  ros__parameters:
    min_age: 30.0
    qos_overrides:
      /parameter_events:
        publisher:
          depth: 1000
    qos_overrides./image.subscription.depth: 5
    start_type_description_service: true
    use_sim_time: false
"""

RCL = """
import json, sys, rclpy
rclpy.init()
results = []
for path in sys.argv[1:]:
    try:
        node = rclpy.create_node("dbow_loop", namespace="/robot", cli_args=["--ros-args", "--params-file", path],
            start_parameter_services=False, enable_rosout=False, automatically_declare_parameters_from_overrides=True)
    except Exception:
        results.append({})
        continue
    results.append({name: p.value for name, p in node.get_parameters_by_prefix("").items() if name[0] == "a"})
    node.destroy_node()
print(json.dumps(results))
"""  # noqa: E501


def section(node, line="min_age: 30"):
    return f"{node}:\n  ros__parameters:\n    {line}\n"


def saved(folder, text, encoding="utf-8", name="params.yaml"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize(
    "text",
    [
        *map(
            section, ["/**", "/*", "dbow_loop", "/dbow_loop", "/a/b/dbow_loop", "/**/dbow_loop", "/robot/**"]
        ),
        "robot:\n  dbow_loop:\n    ros__parameters:\n      min_age: 3e1\n",
        "\ufeff" + section("/**", "min_age:\t30 # größer").replace("\n", "\r\n"),
        DUMP,
        section("/**", "min_age: 5") + section("/robot/dbow_loop"),
        section("/a/dbow_loop") + section("/b/dbow_loop"),
        section("/camera/**", "exposure: 3") + section("planner", "steps: [1, 2]") + section("/**"),
    ],
)
def test_files_as_people_write_them(tmp_path, text):
    assert load_config(saved(tmp_path, text)) == Config(min_age=30.0)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "sets no parameter"),
        (section("dbow_lop"), "sections for dbow_lop"),
        (section("/**", "use_sim_time: true"), "sets no parameter"),
        ("min_age: 30\n", "line 1: min_age must stand under"),
        ("/**:\n  ros_parameters:\n    min_age: 30\n", "two underscores"),
        ("/**:\n  ros__parameters:\n  min_age: 30\n", "nothing is indented"),
        ("/**:\n\tros__parameters:\n", "line 2 is not valid YAML"),
        (section("/**", "min_agee: 30"), "did you mean min_age"),
        (section("/**", "min_age: 1,5"), "must be a number"),
        (section("/**", "min_age: .nan"), "must be from"),
        (section("/**", "min_age: [1]"), "must be a number"),
        (section("/**", "mask:"), "line 3: mask has no value"),
        (section("/a/dbow_loop") + section("/b/dbow_loop", "min_age: 5"), "--node"),
        ("a: " + "{a: " * 5000, "nesting"),
        ("#" * 2**21, "1 MiB"),
    ],
    ids=lambda text: text[:40],
)
def test_mistakes_are_named_on_one_line(tmp_path, text, message):
    with pytest.raises(ConfigError, match=f"params.yaml: .*{message}") as error:
        load_config(saved(tmp_path, text))
    assert "\n" not in str(error.value)


def test_a_node_can_be_chosen(tmp_path):
    path = saved(tmp_path, section("/a/dbow_loop") + section("/b/rear", "min_age: 5"))
    assert load_config(path, node="b/rear").min_age == 5


def test_overrides_follow_the_file(tmp_path):
    overrides = ["min_age:=1", "min_age:=2", "mask:=my mask.png", "vocabulary:=''", "use_sim_time:=true"]
    config = load_config(saved(tmp_path, section("/**") + "    features: 500\n"), overrides)
    assert config == Config(min_age=2.0, mask="my mask.png", features=500)


@pytest.mark.parametrize("text", ["min_age=1", "min_age:=", ":=1", "mask:=a: b", "mask:='", "features:=1.5"])
def test_bad_overrides(text):
    with pytest.raises(ConfigError):
        load_config(overrides=[text])


@quick
@given(st.text() | st.sampled_from(["on", "1e3", "010", "~"]), st.floats(1e-300, 86400), st.booleans())
def test_what_is_written_reads_back(tmp_path_factory, mask, min_age, all_frames):
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    config = Config(mask=mask, min_age=min_age, all_frames=all_frames)
    write_config(config, path)
    assert load_config(path) == config


@quick
@given(st.integers(0, len(DUMP)), st.text(":-[]{}?*&!|'\"\n\t #/x\0", max_size=4))
def test_any_edit_loads_or_is_a_config_error(tmp_path_factory, position, noise):
    path = saved(tmp_path_factory.getbasetemp(), DUMP[:position] + noise + DUMP[position + 1 :])
    with suppress(ConfigError):
        assert isinstance(load_config(path), Config)


def test_many_wildcards_are_matched_without_backtracking(tmp_path):
    node = "/a" * 40 + "/dbow_loop"
    text = section("/**" * 40 + "/other", "min_age: 1") + section("/**/a" * 30 + "/*", "min_age: 2")
    assert read_parameters(saved(tmp_path, text), node) == {"min_age": 2}


@quick
@given(*(st.lists(st.sampled_from(parts), min_size=1, max_size=5) for parts in (["a", "b", "*", "**"], "ab")))
def test_wildcards_mean_what_rcls_regular_expression_does(pattern, names):
    expression = "".join({"**": r"(/\w+)*", "*": r"/\w+"}.get(part, f"/{part}") for part in pattern)
    node = "/" + "/".join(names)
    assert _matches("/".join(pattern), node) == bool(re.fullmatch(expression, node))


def test_a_fleet_is_read_and_a_flood_of_names_is_refused(tmp_path):
    def fleet(count):
        return saved(tmp_path, "".join(section(f"/r{n}/dbow_loop", "min_age: 2") for n in range(count)))

    assert load_config(fleet(100)).min_age == 2
    with pytest.raises(ConfigError, match="--node"):
        load_config(fleet(1000))
    assert load_config(fleet(1000), node="/r7/dbow_loop").min_age == 2
    with pytest.raises(ConfigError, match="512 characters"):
        load_config(saved(tmp_path, section("/**" * 200, "min_age: 2")))


def test_files_mean_what_they_mean_to_rcl(tmp_path):
    pytest.importorskip("rclpy")
    values = "1e3 010 08 0x10 0x1.8 1_000 1:30 +5 .5 5. y N on tRue ~ null -.inf '1' 0o7 1,5 2020-01-01 [1,2]"
    texts = [section("/**", f"a: {value}") for value in [*values.split(), "", "!!str 5", "{b: 1}", "*x"]]
    names = [
        "/**",
        "/*",
        "/*/*",
        "dbow_loop",
        "robot/dbow_loop",
        "/robot/dbow_loop",
        "/robot/**",
        "a-b",
        "/**/",
    ]
    texts += [section(first, "a: 1") + section(second, "a: 2") for first in names[::2] for second in names]
    texts += [
        f"{space}:\n  {name}:\n    ros__parameters: {{a: 1}}" for space in ("/robot", "/") for name in names
    ]
    paths = [saved(tmp_path, text, name=f"{index}.yaml") for index, text in enumerate(texts)]

    loopback = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_DOMAIN_ID": "87"}
    output = subprocess.check_output(
        [sys.executable, "-c", RCL, *paths], env=os.environ | loopback, timeout=120
    )
    for text, path, expected in zip(texts, paths, json.loads(output), strict=True):
        try:
            found = read_parameters(path, "/robot/dbow_loop")
        except ConfigError:
            found = {}
        assert repr(found) == repr(expected), text


def test_generated_files_are_current():
    for path, text in runpy.run_path(str(ROOT / "config/generate.py"))["generated_files"]().items():
        assert path.read_text(encoding="utf-8") == text, "run `make parameters`"
    assert load_config(ROOT / "config/default.yaml") == Config()
