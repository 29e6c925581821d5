"""The pipelines that name images, and the label model that a fitted one becomes."""

from sklearn.pipeline import Pipeline

from dbow_loop.errors import InputError
from dbow_loop.features.dense import grid_regions
from dbow_loop.labels.estimators import DenseGradients, FisherVectors, KnnClassifier, SoftWords, SvmClassifier
from dbow_loop.labels.model import LabelModel


def image_pipeline(encoder: str = "fisher", classifier: str = "svm") -> Pipeline:
    """An unfitted pipeline from images to labels, with the steps `patches`, `encoder` and `classifier`."""
    encoders = {
        "fisher": FisherVectors(64, 16, ("means",), grid_regions(rows=3, columns=3), dimensions=256),
        "words": SoftWords(),
    }
    classifiers = {"svm": SvmClassifier(), "knn": KnnClassifier()}
    if encoder not in encoders or classifier not in classifiers:
        raise InputError(f"the encoder is {' or '.join(encoders)}, the classifier {' or '.join(classifiers)}")
    return Pipeline(
        [
            ("patches", DenseGradients()),
            ("encoder", encoders[encoder]),
            ("classifier", classifiers[classifier]),
        ]
    )


def label_model(pipeline: Pipeline) -> LabelModel:
    """The plain arrays of a fitted `image_pipeline`."""
    _, encoder, classifier = pipeline.named_steps.values()
    return LabelModel([str(label) for label in classifier.classes_], encoder.encoder_, classifier.classifier_)
