"""Starts and inspects detached worker processes, which outlive the server that started them."""

import os
import subprocess
import sys
from pathlib import Path

from filelock import FileLock, Timeout

from gcm.utils.threads import start_daemon

THREAD_COUNT_VARIABLES = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS")


def read_thread_limit(variable: str = "OMP_NUM_THREADS") -> int | None:
    """Returns the thread count in the environment `variable`, or None if it holds no positive integer."""
    value = os.environ.get(variable, "").partition(",")[0].strip()  # OpenMP allows one count per nesting level.
    return int(value) if value.isdecimal() and int(value) else None


def disable_thread_spinning() -> None:
    """Makes idle OpenMP threads sleep, unless the environment sets a policy. Call it before importing torch.

    Spinning threads make torch several times slower while another process, such as a browser, needs a core.
    """
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")


def get_cpu_count() -> int:
    """Returns the number of CPUs that this process may use, given its affinity mask and its container's quota."""
    import joblib  # Deferred, because it imports much of numpy.

    return joblib.cpu_count()


def start_worker(module: str, *arguments: str, log_path: Path, thread_count: int) -> None:
    """Runs `python -m module *arguments` as a detached process that writes its output to `log_path`.

    Each numerical library gets `thread_count` threads, or fewer if the environment already limits it.
    """
    limits = {name: str(min(thread_count, read_thread_limit(name) or thread_count)) for name in THREAD_COUNT_VARIABLES}
    log_path.parent.mkdir(parents=True, exist_ok=True)
    creation_flags = getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0) | getattr(subprocess, "CREATE_NO_WINDOW", 0)
    with log_path.open("wb") as log_file:
        process = subprocess.Popen(
            [sys.executable, "-X", "utf8", "-m", module, *arguments],
            env=os.environ | limits,
            stdin=subprocess.DEVNULL,
            stdout=log_file,
            stderr=subprocess.STDOUT,
            start_new_session=True,  # Detaches on Linux and macOS.
            creationflags=creation_flags,  # Detaches on Windows.
        )
    start_daemon(process.wait)  # Reaps the process when it exits.


def read_last_log_line(log_path: Path) -> str:
    """Returns the last line of a worker's log, which names the exception if the worker crashed."""
    lines = log_path.read_text(encoding="utf-8", errors="replace").splitlines() if log_path.exists() else []
    return lines[-1] if lines else "The log is empty."


def is_locked(lock_path: Path) -> bool:
    """Returns whether a process holds the lock. The operating system releases it when that process exits."""
    try:
        if not lock_path.exists():
            return False
        # The test briefly takes the lock. A second lock serializes the tests, so that none sees another as the holder.
        with FileLock(lock_path.with_name(f"{lock_path.name}.probe"), timeout=5), FileLock(lock_path, timeout=0):
            return False
    except Timeout:
        return True
    except OSError:  # The directory is read-only, or has just been deleted.
        return False
