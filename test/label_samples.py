"""Drawings of three shapes, as images and as a folder of labels."""

import cv2
import numpy as np

from dbow_loop.encoders import contract

CORNERS = {"box": 4, "ring": 40, "wedge": 3}


def drawing(label, seed):
    random = np.random.default_rng(seed)
    angles = np.pi / 4 + random.normal(0, 0.05) + np.linspace(0, 2 * np.pi, CORNERS[label], endpoint=False)
    points = random.normal(64, 2, 2) + random.uniform(42, 50) * np.c_[np.cos(angles), np.sin(angles)]
    page = np.full((128, 128), 255, np.uint8)
    return cv2.polylines(page, [points.astype(np.int32)], True, 0, 2, cv2.LINE_AA)


def drawings(seeds):
    """The images and their labels."""
    pairs = [(drawing(label, seed), label) for label in CORNERS for seed in seeds]
    return [image for image, _ in pairs], [label for _, label in pairs]


def write_labelled(folder, count=4):
    for number, (image, label) in enumerate(zip(*drawings(range(count)), strict=True)):
        (folder / label).mkdir(parents=True, exist_ok=True)
        cv2.imwrite(str(folder / label / f"{number % count}.png"), image)
    return folder


def fit_quickly(monkeypatch):
    """Fit the encoders to a smaller sample of the patches."""
    monkeypatch.setattr(contract, "_MAX_SAMPLE", 2000)
