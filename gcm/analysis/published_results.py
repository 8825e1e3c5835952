"""Figures published by Yue et al. (CVPR 2021) and in the supplement of Gune et al. (BMVC 2019), in percent.

This project measured none of them. Every open-set F1 is the paper's variant, which the reports call `paper_f1`.
"""

from statistics import fmean

# Yue et al., Table 6: five-split means by method, then by data set.
MEAN_F1 = {
    "GCM-CF": {"mnist": 91.37, "svhn": 79.25, "cifar10": 72.63, "cifar+10": 79.38, "cifar+50": 74.60},
    "CGDL": {"mnist": 88.95, "svhn": 76.31, "cifar10": 71.03, "cifar+10": 77.92, "cifar+50": 70.96},
    "OpenMax": {"mnist": 85.93, "svhn": 77.95, "cifar10": 71.38, "cifar+10": 78.68, "cifar+50": 67.68},
    "Softmax": {"mnist": 76.82, "svhn": 76.16, "cifar10": 70.39, "cifar+10": 77.82, "cifar+50": 65.96},
}
# Yue et al., Table A4: GCM-CF on splits 1 to 5.
SPLIT_F1 = {
    "mnist": (94.21, 91.82, 93.86, 91.34, 92.45),
    "svhn": (79.23, 80.28, 80.51, 80.76, 80.33),
    "cifar10": (73.03, 75.71, 75.38, 71.12, 69.52),
    "cifar+10": (80.29, 79.67, 79.40, 78.74, 78.79),
    "cifar+50": (74.70, 74.79, 76.56, 74.53, 72.40),
}
# The figures to compare with. For GCM-CF, the mean of Table A4 is higher than Table 6 on three data sets.
REFERENCE_F1 = MEAN_F1 | {"GCM-CF": {dataset: fmean(values) for dataset, values in SPLIT_F1.items()}}
# Yue et al., Table A5.
CLOSED_SET_ACCURACY = {
    "Plain CNN": {"mnist": 99.5, "svhn": 96.5, "cifar10": 91.7, "cifar+10": 94.1, "cifar+50": 94.0},
    "CGDL": {"mnist": 99.6, "svhn": 96.2, "cifar10": 91.3, "cifar+10": 93.4, "cifar+50": 93.5},
}
# Yue et al., Table A6: split 1 of MNIST without any of the paper's losses. With them, it is split 1 of `SPLIT_F1`.
ENTANGLED_MNIST_F1 = 91.37

# Yue et al., Table 3: (U, S, H) of GCM-CF on ResNet-101 features.
ZERO_SHOT_ACCURACY = {
    "cub": (61.0, 59.7, 60.3),
    "awa2": (60.4, 75.1, 67.0),
    "sun": (47.9, 37.8, 42.2),
    "apy": (37.1, 56.8, 44.9),
}
# Yue et al., Table 4: CVb of GCM-CF.
ZERO_SHOT_CVB = {"cub": 1.5, "awa2": 2.1, "sun": 1.0, "apy": 2.3}
# Yue et al., Table A2: (U, S, H) without faithful training.
ENTANGLED_ZERO_SHOT_ACCURACY = {
    "cub": (71.6, 15.8, 25.9),
    "awa2": (70.5, 27.9, 40.0),
    "sun": (62.9, 17.5, 27.4),
    "apy": (42.4, 14.4, 21.5),
}
# Gune et al., Table 1: (U, S, H) on FLO, by the gate that reconstructs the method.
GUNE_FLO_ACCURACY = {"gune": (43.8, 79.9, 56.6), "gune_pretrained": (31.7, 89.2, 46.7)}
