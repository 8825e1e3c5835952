"""Times every feature, and writes the tables of docs/speed.md. It needs an idle machine, and the data sets.

python -m benchmarks.speed [library | training | app | crowd | burst]...
"""

import compileall
import os
import sys
import tempfile
from pathlib import Path

from benchmarks import app_speed, burst, concurrent_users, library_speed, training_speed
from benchmarks.results import format_markdown_table, write_section
from benchmarks.timing import describe_hardware, measure_matmul_gflops

BENCHMARKS = {
    "library": library_speed,
    "training": training_speed,
    "app": app_speed,
    "crowd": concurrent_users,
    "burst": burst,
}


def main() -> None:
    for package in ("gcm", "app"):  # pip compiled the dependencies, but PYTHONDONTWRITEBYTECODE would exclude these.
        compileall.compile_dir(Path(__file__).parent.parent / package, quiet=1)
    for name in sys.argv[1:] or BENCHMARKS:
        rows = []
        gflops_readings = [measure_matmul_gflops()]
        with tempfile.TemporaryDirectory() as temporary_directory:
            os.environ["GCM_HOME"] = str(Path(temporary_directory) / "home")
            for row in BENCHMARKS[name].run_benchmark(Path(temporary_directory)):
                rows.append(row)
                gflops_readings.append(measure_matmul_gflops())
        text = f"{format_markdown_table(BENCHMARKS[name].HEADER, rows)}\n\n{describe_hardware(gflops_readings)}"
        print(text)
        write_section("speed.md", name, text)


if __name__ == "__main__":
    main()
