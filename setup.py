"""The package for colcon and pip. Its name, version and maintainer are those of package.xml."""

import sys
from pathlib import Path
from xml.etree import ElementTree

from setuptools import find_packages, setup

NAME = "dbow_loop"
MANIFEST = ElementTree.parse("package.xml")
# colcon inspects the package with the first and builds it with one of the others. pip uses none of them.
BY_COLCON = not {"--dry-run", "install", "develop"}.isdisjoint(sys.argv)
LIBRARIES = [
    "gtsam>=4.2",
    "Jinja2>=3.0",
    "joblib>=0.17",
    "lz4",
    "matplotlib>=3.5",
    "mcap>=1.2",
    "numba>=0.55",
    "numpy>=1.21",
    "numpy<2; python_version < '3.11'",  # the only GTSAM for Python 3.10 crashes beside NumPy 2
    "opencv-python-headless>=4.5.4",
    "PyYAML>=5.4",
    "rosbags>=0.11.9",
    "scikit-learn>=1.0",
    "scipy>=1.8",
    "tqdm>=4.57",
]
ROS_WHEELS = [
    "ros-rclpy[fastrtps]",
    "ros-diagnostic-msgs",
    "ros-nav-msgs",
    "ros-sensor-msgs",
    "ros-std-srvs",
    "ros-visualization-msgs",
]


def files(*patterns: str) -> list[str]:
    return sorted(str(path) for pattern in patterns for path in Path().glob(pattern))


data_files = [
    ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
    (f"share/{NAME}", ["package.xml"]),
    (f"share/{NAME}/config", files("config/*.yaml", "config/*.xml", "config/*.rviz")),
    (f"share/{NAME}/launch", files("launch/*.py")),
]
# colcon puts executables in lib/, which is not on PATH. pip puts them in bin/, where a wrapper would clash.
if BY_COLCON:
    data_files.append(("bin", ["bin/dbow-loop"]))

setup(
    name=NAME,
    version=MANIFEST.findtext("version"),
    description=MANIFEST.findtext("description"),
    license=MANIFEST.findtext("license"),
    maintainer=MANIFEST.findtext("maintainer"),
    maintainer_email=MANIFEST.find("maintainer").get("email"),
    packages=find_packages(include=[NAME, f"{NAME}.*"]),
    # The models come through the link dbow_loop/vocab.
    package_data={NAME: ["vocab/*.npz", "vocab/*.md"], f"{NAME}.evaluation": ["report.html"]},
    data_files=data_files,
    zip_safe=False,
    python_requires=">=3.10",
    # Under colcon, package.xml names them. Executables check this list, and apt's OpenCV has another name.
    install_requires=[] if BY_COLCON else LIBRARIES,
    extras_require={
        # For the demo and the tests where ROS is not installed. The wheels exist for this platform only.
        "ros": [f"{wheel}; sys_platform == 'linux' and platform_machine == 'x86_64'" for wheel in ROS_WHEELS],
        "dask": ["dask[distributed]"],  # for `tune --scheduler`
        "fit": ["cma"],  # for `python -m benchmarks.fit_judge`
        "test": ["dask[distributed]", "evo; python_version >= '3.11'", "hypothesis", "pytest", "setuptools"],
        "lint": ["mypy", "ruff", "types-PyYAML", "types-tqdm"],
    },
    entry_points={
        "console_scripts": ["dbow-loop = dbow_loop.cli.main:main", "loop_node = dbow_loop.ros.main:main"]
    },
)
