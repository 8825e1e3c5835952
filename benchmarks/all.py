"""Reruns every result table of the docs: python -m benchmarks.all

It resumes after an interruption, and trains only the runs whose recipe has changed. The timings need an idle machine
and the peer detectors another environment, so they have their own commands.
"""

import subprocess
import sys

MODULES = (
    *("open_set", "zero_shot", "ablation", "svhn_images"),  # These train runs.
    *("bundled_models", "image_quality", "departures", "far_inputs", "accept_rate", "deletion", "triage_groups"),
)

if __name__ == "__main__":
    for module in MODULES:
        subprocess.run([sys.executable, "-m", f"benchmarks.{module}"], check=True)
