"""Time to name one 640×480 image, with each kind of label model trained on a folder of labels."""

import argparse
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import bytes_held, milliseconds
from dbow_loop.errors import DbowLoopError
from dbow_loop.features.patches import checked_thumbnail
from dbow_loop.labels.estimators import KnnClassifier, SvmClassifier
from dbow_loop.labels.training import image_pipeline, label_model
from dbow_loop.replay.labelled_folder import read_labelled


def measure(folder: Path) -> None:
    thumbnails, labels = read_labelled(folder, checked_thumbnail, partial(print, file=sys.stderr))
    images = [cv2.resize(thumbnail, (640, 480)) for thumbnail in thumbnails[:: len(labels) // 200 + 1]]
    print(f"Trained on {len(labels)} images of {len(set(labels))} labels; one thread")
    for encoder in ("fisher", "words"):
        pipeline = image_pipeline(encoder)
        vectors = pipeline[:-1].fit_transform(thumbnails)
        for name, classifier in (("svm", SvmClassifier()), ("knn", KnnClassifier())):
            model = label_model(pipeline.set_params(classifier=classifier.fit(vectors, labels)))
            median, slow = np.percentile(milliseconds(partial(model.predict, top=20), images), [50, 95])
            print(
                f"{encoder:<7}{name}  median {median:.2f} ms, 95th percentile {slow:.2f} ms, "
                f"{bytes_held(model) / 1e6:.1f} MB",
                flush=True,
            )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.labels", description=__doc__)
    parser.add_argument("folder", type=Path, help="holds a folder of images for each label")
    cv2.setNumThreads(1)
    try:
        with threadpool_limits(1):
            measure(parser.parse_args().folder)
    except DbowLoopError as error:
        sys.exit(f"benchmarks: error: {error}")


if __name__ == "__main__":
    main()
