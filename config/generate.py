"""Write config/default.yaml and docs/parameters.md from dbow_loop/config.py. Run by `make parameters`."""

from pathlib import Path

from dbow_loop.config import PARAMETERS, Config, Parameter
from dbow_loop.parameter_file import format_config, format_value

ROOT = Path(__file__).resolve().parents[1]
NOTICE = "Written by `make parameters` from dbow_loop/config.py."

INTRODUCTION = """\
# Parameters

The node and `dbow-loop run` take the same parameters from the same file. Copy `config/default.yaml`, or
write only what you change:

```yaml
/**:
  ros__parameters:
    min_age: 30
```

```sh
ros2 run dbow_loop loop_node --ros-args --params-file mine.yaml -p all_frames:=true
dbow-loop run my_bag --out run --params mine.yaml -p all_frames:=true
```

A misspelt name, a wrong type or a value out of range stops the start. `1` is accepted for `1.0`. Live
parameters can be changed with `ros2 param set` while the node runs; the others are read-only.
[Replay](replay.md#parameter-files) has the file's rules.

| Name | Default | Range | Live | Meaning |
|---|---|---|---|---|
"""


def table_row(parameter: Parameter) -> str:
    if parameter.bounds:
        allowed = " to ".join(map(str, parameter.bounds))
    else:
        allowed = ", ".join(f"`{choice}`" for choice in parameter.choices or ())
    cells = (
        f"`{parameter.name}`",
        f"`{format_value(parameter.default)}`",
        allowed,
        "yes" if parameter.live else "",
        parameter.help.replace("|", "\\|"),
    )
    return f"| {' | '.join(cells)} |\n"


def generated_files() -> dict[Path, str]:
    table = "".join(map(table_row, PARAMETERS.values()))
    return {
        ROOT / "config/default.yaml": f"# The defaults. {NOTICE}\n{format_config(Config())}",
        ROOT / "docs/parameters.md": f"{INTRODUCTION}{table}\n<!-- {NOTICE} -->\n",
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text, encoding="utf-8")
