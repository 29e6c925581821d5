"""The time to name one image, with each kind of label model."""

from collections.abc import Iterator
from functools import partial

import cv2
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.measuring import Figure, bytes_held, milliseconds
from benchmarks.workload import Workload
from dbow_loop.features.dense import make_thumbnail
from dbow_loop.labels.estimators import KnnClassifier, SvmClassifier
from dbow_loop.labels.training import image_pipeline, label_model

_LABELS, _EXAMPLES, _QUERIES = 40, 3200, 200


def naming(workload: Workload) -> Iterator[Figure]:
    """The examples are the frames and their mirrors. Labels take turns: the worst case for the SVM."""
    frames = [make_thumbnail(image) for name in workload.sequences for image in workload.images(name)]
    thumbnails = [view for frame in frames if frame.std() for view in (frame, cv2.flip(frame, 1))][:_EXAMPLES]
    labels = np.arange(len(thumbnails)) % _LABELS
    images = [cv2.resize(view, (640, 480)) for view in thumbnails[:: len(thumbnails) // _QUERIES + 1]]
    for encoder in ("fisher", "words"):
        pipeline = image_pipeline(encoder)
        vectors = pipeline[:-1].fit_transform(thumbnails)
        for name, classifier in (("svm", SvmClassifier()), ("knn", KnnClassifier())):
            model = label_model(pipeline.set_params(classifier=classifier.fit(vectors, labels)))
            with threadpool_limits(1):
                times = milliseconds(partial(model.predict, top=20), images)
            what = f"{encoder}, {name}, {len(model.classifier.examples)} examples"
            yield Figure(f"{what}: name 640×480, median", float(np.median(times)), "ms")
            yield Figure(f"{what}: name 640×480, 95th percentile", float(np.percentile(times, 95)), "ms")
            yield Figure(f"{what}: memory", bytes_held(model) / 1e6, "MB")
