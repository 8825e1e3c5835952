"""Class holdout folds, which calibrate zero-shot thresholds without any sample of an unseen class.

A fold treats some seen classes as unseen, and the run's networks are trained again without them.
"""

import numpy as np

from gcm.data.dataset import Dataset, Samples

HOLDOUT_FRACTION = 0.2
MIN_SEEN_CLASSES = 5  # With fewer, thresholds are calibrated as in an open-set run.
MAX_HOLDOUT_SAMPLES_PER_CLASS = 60


def supports_class_holdout(dataset: Dataset) -> bool:
    """Returns whether `dataset` is zero-shot and has enough seen classes to hold some out."""
    return len(dataset.attributes) > len(dataset.classes) >= MIN_SEEN_CLASSES


def count_holdout_classes(dataset: Dataset) -> int:
    """Returns the number of seen classes that one fold holds out, or 0 if `dataset` supports no fold."""
    return max(2, round(HOLDOUT_FRACTION * len(dataset.classes))) if supports_class_holdout(dataset) else 0


def build_class_holdout_fold(dataset: Dataset, seed: int, fold_index: int) -> Dataset:
    """Returns a zero-shot data set of the seen classes of `dataset`. Each fold holds out different classes.

    Its test split consists of the validation samples and some training samples of the held-out classes.
    """
    class_count = len(dataset.classes)
    holdout_count = count_holdout_classes(dataset)
    seen_count = class_count - holdout_count
    class_order = np.roll(np.random.default_rng(seed).permutation(class_count), fold_index * holdout_count)
    new_labels = np.argsort(class_order)
    train, validation = (
        Samples(split.inputs, new_labels[split.labels]) for split in (dataset.train, dataset.validation)
    )
    test_subsets = [validation] + [
        train[np.flatnonzero(train.labels == label)[:MAX_HOLDOUT_SAMPLES_PER_CLASS]]
        for label in range(seen_count, class_count)
    ]
    return Dataset(
        classes=[dataset.classes[label] for label in class_order[:seen_count]],
        unseen_classes=[dataset.classes[label] for label in class_order[seen_count:]],
        train=train[train.labels < seen_count],
        validation=validation[validation.labels < seen_count],
        test=Samples(
            np.concatenate([subset.inputs for subset in test_subsets]),
            np.concatenate([subset.labels for subset in test_subsets]),
        ),
        class_attributes=dataset.attributes[class_order],
    )
