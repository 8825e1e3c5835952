from gcm.evaluation.calibration import combine_thresholds


def test_combine_thresholds_bounds_fold_mean_by_validation_threshold():
    folds = [{"counterfactual": 0.5, "eq3": -1.0}, {"counterfactual": 0.75, "eq3": -2.0}]
    assert combine_thresholds({"counterfactual": 0.875, "eq3": -3.0}, folds) == {"counterfactual": 0.875, "eq3": -1.5}


def test_combine_thresholds_without_folds_returns_validation_thresholds():
    assert combine_thresholds({"counterfactual": 0.875}, []) == {"counterfactual": 0.875}
