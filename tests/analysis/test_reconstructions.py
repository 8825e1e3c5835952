import numpy as np
import pytest

from gcm.analysis.reconstructions import reconstruct_with_cgdl
from gcm.analysis.testset_index import TestSetIndex
from gcm.gates import cgdl


def test_cgdl_reconstruction_is_the_one_that_the_gate_measured(mnist):
    test_set = TestSetIndex(mnist)
    is_rejected = test_set.scores.compute_rejections("cgdl", test_set.thresholds["cgdl"])
    verdicts = set()
    for index in list(test_set.bundled_samples)[:10]:
        explanation = test_set.explain_sample(index)
        reconstruction = reconstruct_with_cgdl(mnist, explanation)
        error = np.square(reconstruction.image / 255 - explanation.image / 255).sum()
        assert error == pytest.approx(cgdl._compute_reconstruction_errors(explanation.evidence).item(), rel=0.01)
        assert reconstruction.verdict == ("unseen" if is_rejected[index] else "seen")
        verdicts.add(reconstruction.verdict)
    assert verdicts == {"seen", "unseen"}
