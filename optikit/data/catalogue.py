"""Finds a task's file from its name: on disk, under a data folder, or by downloading it.

A package adds a catalogue by naming the `Path` of a TOML file in the entry-point group `optikit.catalogues`.
The file lists `[[sources]]`, each with a folder's `url` and a `sha256` table from file name to checksum.
A file that has no instruction of its own goes in a table `[tasks.NAME]`, whose keys are those of `DataSet`.
"""

import json
import logging
import os
import pkgutil
import re
import tomllib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from io import BytesIO
from pathlib import Path
from typing import Any, NamedTuple

from optikit.core.disk.cache import cache_home
from optikit.core.errors import InputError, choices
from optikit.core.user_code.plugins import entry_points

GROUP = "optikit.catalogues"
EXAMPLE = Path(__file__).parent / "example"
EXAMPLE_NAME = "support_messages"

log = logging.getLogger(__name__)


class Download(NamedTuple):
    url: str
    sha256: str
    extract: str | None = None
    originals: Sequence[str] = ()


@dataclass(frozen=True)
class DataSet:
    """A task whose file holds only rows, so that the catalogue says what to ask and how to read them."""

    file: str
    """The file's name in the cache, and under a data folder."""
    instruction: str
    reading: Mapping[str, Any] = field(default_factory=dict)
    """Options such as `label_column`. The user's own come first."""
    download: Download | None = None
    """The file's `url` and `sha256`. For a file that is made from others, `url` is the folder that holds
    those `originals`, and `extract` names the `module:function` that turns their JSON into its text."""


def find_task_file(name: str, data_dir: Path | None = None) -> Path:
    """Return the file for `name`, which is a path or a task's name (`task109`, `109`, `snips`, a stem).

    With `data_dir`, that folder and its subfolders are searched, and nothing is downloaded.
    """
    path = Path(name)
    # Unlike Path's methods, these answer False for a name too long to be a file's, such as pasted text.
    if os.path.isdir(path):  # noqa: PTH112
        # The results of `--out task109` must not hide the task itself.
        if task_number(name) is None and name not in read_data_sets():
            raise InputError(f"{path} is a folder. Name a task file in it, or give it as --data-dir.")
    elif os.path.exists(path):  # noqa: PTH110
        return path
    return _from_catalogue(name) if data_dir is None else _from_folder(name, data_dir)


def data_set_of(name: str, file: Path) -> DataSet | None:
    """Return the data set that `name` led to, or `None` if `find_task_file` found the user's own file."""
    data_set = None if file == Path(name) else read_data_sets().get(name)
    return data_set if data_set and data_set.file == file.name else None


def task_number(name: str) -> int | None:
    """Return 19 for `task019`, `019` or `19`, and `None` for any other kind of name."""
    match = re.fullmatch(r"(?:task)?(\d+)", name)
    return int(match[1]) if match else None


def read_catalogues() -> dict[str, Download]:
    """Every task file that an installed package offers for download, by its name."""
    return {
        file: Download(f"{source['url'].rstrip('/')}/{file}", sha256)
        for catalogue in _catalogues()
        for source in catalogue.get("sources", ())
        for file, sha256 in source["sha256"].items()
    }


def read_data_sets() -> dict[str, DataSet]:
    """Every data set that an installed package offers, and the bundled example, by the task's name."""
    example = DataSet(f"{EXAMPLE_NAME}.csv", (EXAMPLE / "instruction.txt").read_text(encoding="utf-8"))
    return {EXAMPLE_NAME: example} | {
        name: DataSet(**table | {"download": Download(**table["download"])})
        for catalogue in _catalogues()
        for name, table in catalogue.get("tasks", {}).items()
    }


def _catalogues() -> Iterator[dict[str, Any]]:
    return (tomllib.loads(point.load().read_text(encoding="utf-8")) for point in entry_points(group=GROUP))


def _matches(name: str, file: str) -> bool:
    numbered = re.fullmatch(r"task(\d+)_.*\.json", file)
    return file in (name, f"{name}.json") or (numbered is not None and int(numbered[1]) == task_number(name))


def _from_folder(name: str, folder: Path) -> Path:
    if not folder.is_dir():
        raise InputError(f"There is no folder {folder}. Give --data-dir the folder that holds the tasks.")
    if os.path.isfile(folder / name):  # noqa: PTH113
        return folder / name
    found = sorted(path for path in folder.rglob("*") if _matches(name, path.name) and path.is_file())
    if not found and (data_set := read_data_sets().get(name)):
        return _from_folder(data_set.file, folder) if data_set.download else EXAMPLE / data_set.file
    if not found:
        raise InputError(f"There is no task or file {name!r} under {folder}. Check the name and --data-dir.")
    if len(found) > 1:
        raise InputError(f"{name!r} could be {' or '.join(map(str, found))}. Give the path of one.")
    return found[0]


def _from_catalogue(name: str) -> Path:
    catalogue, data_sets = read_catalogues(), read_data_sets()
    if data_set := data_sets.get(name):
        return _download(data_set.file, data_set.download) if data_set.download else EXAMPLE / data_set.file
    found = [file for file in catalogue if _matches(name, file)]
    if len(found) == 1:
        return _download(found[0], catalogue[found[0]])
    if found:
        raise InputError(f"{name!r} could be {' or '.join(found)}. Give the full name of one.")
    if Path(name).suffix or Path(name).name != name or not catalogue:
        raise InputError(f"There is no file {name!r}. Check the path, or give its folder as --data-dir.")
    known = [re.sub(r"^(task\d+)_.*", r"\1", file) for file in catalogue] + list(data_sets)
    known += [
        x.name for kind in ("suites", "functions", "simulations") for x in entry_points(f"optikit.{kind}")
    ]
    if name in known:
        raise InputError(f"{name} is not a set of rows that can be loaded. Give its name to compare.")
    raise InputError(f"There is no task {name!r}. Give a file's path or --data-dir. {choices(name, known)}")


def _download(file: str, entry: Download) -> Path:
    import pooch
    import requests

    def fetch(url: str, target: Any, _: object = None) -> None:
        log.info("Downloading %s", url)
        pooch.HTTPDownloader()(url, target, None)

    def extract(url: str, target: str, _: object) -> None:
        originals = []
        for path in entry.originals:
            fetch(f"{url.rstrip('/')}/{path}", content := BytesIO())
            originals.append(json.loads(content.getvalue()))
        Path(target).write_bytes(pkgutil.resolve_name(str(entry.extract))(*originals).encode())

    folder, downloader = cache_home() / "tasks", extract if entry.extract else fetch
    fix = f"or give --data-dir a folder that holds {file}."
    # pooch writes to standard error by a handler of its own, whatever the application's logging says.
    chatter = pooch.get_logger()
    was_disabled, chatter.disabled = chatter.disabled, True
    try:
        return Path(pooch.retrieve(entry.url, f"sha256:{entry.sha256}", file, folder, downloader=downloader))
    except requests.RequestException as error:
        cause = "no connection" if error.response is None else f"HTTP {error.response.status_code}"
        raise InputError(f"Could not download {entry.url} ({cause}). Try again, {fix}") from error
    except OSError as error:
        raise InputError(f"Could not save {file} in {folder}. Set OPTIKIT_CACHE elsewhere, {fix}") from error
    except (ValueError, LookupError, TypeError, AttributeError) as error:  # Originals of another layout, too.
        raise InputError(f"The download of {entry.url} has the wrong checksum. Try again, {fix}") from error
    finally:
        chatter.disabled = was_disabled
