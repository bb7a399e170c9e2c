"""Changes the files of a folder all together, or not at all."""

import os
import shutil
import signal
import tempfile
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path, PurePosixPath

_STAGING = ".agui-codegen-staging-"
_STOPS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP")]


def path_in_project(folder: Path) -> str:
    """Return a package's path from its pyproject.toml, which lies above any `src`."""
    folder = folder.resolve()
    return f"src/{folder.name}" if folder.parent.name == "src" else folder.name


def project_file_name(package: str) -> str:
    """Return the way to the pyproject.toml from the package that has this path in it."""
    return "../" * len(PurePosixPath(package).parts) + "pyproject.toml"


def project_folder(folder: Path) -> Path:
    return path_of(folder, project_file_name(path_in_project(folder))).parent


def is_outside(name: str) -> bool:
    """Names count from the package's folder, and a project's pyproject.toml is above it."""
    return name.startswith("../")


def path_of(folder: Path, name: str) -> Path:
    """Return where a file is, even if the package's folder is not there yet."""
    if is_outside(name):
        return Path(os.path.relpath(folder.resolve() / name))
    return folder / name


def folders_of(names: Iterable[str]) -> list[str]:
    """Return the folders that files are in, each after its parent."""
    inside = (PurePosixPath(name) for name in names if not is_outside(name))
    return sorted({str(parent) for path in inside for parent in path.parents[:-1]})


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Hold back the signals that stop a program, and deliver them afterwards."""
    received: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    try:
        with ExitStack() as restore:
            for stop in _STOPS if is_main else ():  # No other thread may set a handler.
                if (handler := signal.getsignal(stop)) is not None:
                    signal.signal(stop, lambda number, _: received.append(number))
                    restore.callback(signal.signal, stop, handler)
            yield
    finally:
        for number in received:
            signal.raise_signal(number)


def replace(folder: Path, fresh: Mapping[str, bytes], stale: Collection[str]) -> None:
    """Write some files and remove others. Clear up after any run that was killed."""
    if fresh or stale:
        folder.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=folder))
        try:
            _swap(folder, staging, fresh, stale)
        finally:
            _clear(folder, staging)
    for abandoned in folder.glob(f"{_STAGING}*"):
        _clear(folder, abandoned)


def replace_file(path: Path, content: bytes) -> None:
    """Write one file, so that nobody sees half of it."""
    target = path.resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{_STAGING}{target.name}")
    try:
        draft.write_bytes(content)
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


def _swap(
    folder: Path, staging: Path, fresh: Mapping[str, bytes], stale: Collection[str]
) -> None:
    def staged(name: str) -> Path:
        return staging / name.replace("../", "above-")

    with ExitStack() as undo:
        for name in folders_of([*fresh, *stale]):
            (staging / name).mkdir()
            (folder / name).mkdir(exist_ok=True)
        for name, content in fresh.items():
            staged(name).write_bytes(content)
        for name in sorted(fresh, key=_outside_in):
            target, backup = folder / name, staged(f"{name}.old")
            if existed := target.exists():
                shutil.copy2(target, backup)
            _remove_bytecode(target)
            os.replace(staged(name), target)
            if existed:
                undo.callback(os.replace, backup, target)
            else:
                undo.callback(target.unlink)
        for name in sorted(stale, key=_outside_in, reverse=True):
            _remove_bytecode(folder / name)
            os.replace(folder / name, staged(name))
            undo.callback(os.replace, staged(name), folder / name)
        undo.pop_all()


def _outside_in(name: str) -> tuple[bool, int]:
    """Order files so that no folder is without the `__init__.py` that marks it ours."""
    return not name.endswith("__init__.py"), name.count("/")


def _clear(folder: Path, staging: Path) -> None:
    """Remove a staging folder, and those of the folders it mirrors that are empty."""
    for mirror in sorted(filter(Path.is_dir, staging.rglob("*")), reverse=True):
        touched = folder / mirror.relative_to(staging)
        if not any(touched.glob("*.py")):  # Even empty, Python would import it.
            shutil.rmtree(touched / "__pycache__", ignore_errors=True)
            with suppress(OSError):  # It holds a file of the user's.
                touched.rmdir()
    shutil.rmtree(staging, ignore_errors=True)


def _remove_bytecode(source: Path) -> None:
    for path in source.parent.glob(f"__pycache__/{source.stem}.*.pyc"):
        with suppress(OSError):  # Python ignores it anyway.
            path.unlink()
