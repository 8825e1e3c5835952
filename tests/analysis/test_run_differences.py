from dataclasses import replace

import gcm
from gcm.analysis.run_differences import compare_settings, has_same_test_set, select_samples
from gcm.analysis.testset_index import TestSetIndex
from gcm.config.schema import Config


def test_compare_settings_flags_differences_and_hides_directories():
    left = Config(dataset="/home/first/scans", attributes="C:\\private\\table.csv")
    right = replace(left, dataset="/home/second/scans", beta=0.5)
    settings = compare_settings(left, right)
    differences = {setting.name: (setting.left, setting.right) for setting in settings if setting.is_different}
    assert differences == {"dataset": ("scans", "scans"), "beta": ("3.5", "0.5")}
    assert next(setting.left for setting in settings if setting.name == "attributes") == "table.csv"


def test_select_samples_returns_shared_samples_of_different_classes(mnist, colored_digits):
    digits, entangled, colored = map(TestSetIndex, (mnist, gcm.load("mnist-entangled", "cpu"), colored_digits))
    sample_ids = select_samples(digits, 10, entangled)
    assert len({entangled.get_true_class(entangled.indices_by_id[sample_id]) for sample_id in sample_ids}) == 10
    assert select_samples(digits, 10, colored) == []
    assert has_same_test_set(digits, entangled)
    assert not has_same_test_set(digits, colored)
