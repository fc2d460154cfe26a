"""Which releases of a library are installed, since an upgrade can change a result."""

import re
import sys
from functools import lru_cache
from importlib.metadata import Distribution, distributions

NAME = re.compile(r"[\w.-]+")


def releases_of(package: str) -> str:
    """Its own, and those of all that it requires. They are read once for each import of it."""
    if package in sys.stdlib_module_names:
        return str(sys.version_info)
    return repr(_recorded(package, sys.modules.get(package)))


@lru_cache(maxsize=1024)
def _recorded(package: str, module: object) -> list[tuple[str, str]]:
    queue, found = [*_by_package(*sys.path).get(package, ())], dict[str, str]()
    for distribution in queue:
        if (name := (metadata := distribution.metadata)["Name"]) not in found:
            found[name] = metadata["Version"]
            needs = [each for each in distribution.requires or () if "extra ==" not in each]
            queue += [it for each in needs for it in distributions(name=NAME.findall(each)[0])]
    return sorted(found.items(), key=str)


@lru_cache(maxsize=1)
def _by_package(*path: str) -> dict[str, list[Distribution]]:
    """As `packages_distributions` gives, which takes a second where large libraries are."""
    found: dict[str, list[Distribution]] = {}
    for distribution in distributions(path=[*path]):
        files = distribution.read_text("RECORD") or distribution.read_text("top_level.txt") or ""
        for package in set(re.findall(r"(?m)^\w+", files)):
            found.setdefault(package, []).append(distribution)
    return found
