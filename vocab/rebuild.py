"""Rebuild orb.npz and place.npz from the photographs that README.md credits. Needs Debian 12's apt.

python vocab/rebuild.py [DOWNLOAD_FOLDER]
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
from tqdm import tqdm

from dbow_loop.config import Config
from dbow_loop.features.dense import scaled
from dbow_loop.features.extractor import Extractor
from dbow_loop.features.place_model import PlaceModel
from dbow_loop.images import read_image
from dbow_loop.vocabulary.training import train_vocabulary

VIEWS = 3000
# Package, then a pattern for its files and the names that fill it.
PHOTOGRAPHS = {
    "lomiri-wallpapers-16.04": (
        "usr/share/backgrounds/{}_by_*.jpg",
        "Bridge Dragonfly Picture_0B Picture_1A Wine aitzgorri analogpattern free friends greentock life "
        "picosdeeuropa seeding sunset",
    ),
    "mate-backgrounds": (
        "usr/share/backgrounds/mate/nature/{}.jpg",
        "Blinds Dune Garden GreenMeadow LadyBird RainDrops TwoWings Wood",
    ),
    "plasma-workspace-wallpapers": (
        "usr/share/wallpapers/{}/contents/images/2560x1600.jpg",
        "Autumn BytheWater ColdRipple ColorfulCups EveningGlow FallenLeaf Grey Kite OneStandsOut Path "
        "summer_1am",
    ),
    "opencv-doc": (
        "usr/share/doc/opencv-doc/examples/*/{}.*g",
        "aero1 aero3 aloeL basketball1 blox board box_in_scene building butterfly ela_original fruits graf1 "
        "home left left01 leuvenA leuvenB right right07 rubberwhale1 squirrel_cls stuff sudoku scenetext01 "
        "scenetext02 scenetext03 scenetext04 scenetext05 scenetext06 stanford",
    ),
    "python3-skimage": (
        "usr/lib/python3/dist-packages/skimage/data/{}.*g",
        "astronaut brick camera chelsea coffee grass gravel rocket",
    ),
}


def photographs(folder: Path) -> list[np.ndarray]:
    """Download and unpack the packages, without installing them."""
    images = []
    for package, (pattern, names) in PHOTOGRAPHS.items():
        if not (folder / package).exists():
            subprocess.run(["apt-get", "download", package], cwd=folder, check=True)
            subprocess.run(
                ["dpkg-deb", "-x", next(folder.glob(f"{package}_*.deb")), folder / package], check=True
            )
        for name in names.split():
            image = read_image(min((folder / package).glob(pattern.format(name))))
            shrink = min(1, 1600 / max(image.shape))
            images.append(scaled(image, round(image.shape[1] * shrink), round(image.shape[0] * shrink)))
    return images


def views(images: list[np.ndarray]) -> Iterator[np.ndarray]:
    """Seeded crops, scales, small rolls and mirrors, as a camera might see each photograph."""
    random = np.random.default_rng(0)
    for i in range(VIEWS):
        image = images[i % len(images)]
        height, width = image.shape
        roll = cv2.getRotationMatrix2D((width / 2, height / 2), random.normal(0, 5), 1)
        image = cv2.warpAffine(image, roll, (width, height), borderMode=cv2.BORDER_REFLECT)
        rows, columns = (np.array(image.shape) * random.uniform(0.5, 1) * random.uniform(0.75, 1, 2)).astype(
            int
        )
        top, left = random.integers(0, [height - rows + 1, width - columns + 1])
        crop = image[top : top + rows, left : left + columns]
        zoom = min(1.5, random.uniform(400, 700) / columns)
        crop = scaled(crop, round(columns * zoom), round(rows * zoom))
        yield cv2.flip(crop, 1) if random.random() < 0.5 else crop


def main(folder: Path) -> None:
    extractor = Extractor(Config())
    described = [extractor.describe(view) for view in tqdm(views(photographs(folder)), total=VIEWS)]
    train_vocabulary([each.descriptors for each in described]).save(Path(__file__).with_name("orb.npz"))
    PlaceModel.fit([each.thumbnail for each in described]).save(Path(__file__).with_name("place.npz"))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1] if sys.argv[1:] else scratch).resolve())
