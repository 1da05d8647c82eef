"""Fails where modules import each other in a circle, or code that decides uses `internal`."""

import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

Module = tuple[str, ...]

CRATES = Path(__file__).parent.parent / "crates"
DECIDING = (
    "penstock/src/layer/",
    "penstock-node/src/call.rs",
    "penstock-node/src/decided.rs",
    "penstock-node/src/decider.rs",
    "penstock-node/src/engine.rs",
    "penstock-node/src/incoming.rs",
    "penstock-cli/src/connection/",
    "penstock-cli/src/gateway/",
    "penstock-cli/src/proxy/",
    "penstock-cli/src/replay/player.rs",
)
# Writing a page of metrics decides nothing.
FOR_METRICS = {"Exposition", "MetricKind"}
USE = re.compile(r"\buse\s+([^;]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super|penstock)(?:::\w+)+")


def expand(tree: str) -> Iterator[Module]:
    """The paths of a `use` tree such as `a::{b, c::d}`."""
    tree = re.sub(r"\s+as\s+\w+|\s", "", tree)
    while braces := re.search(r"([\w:]*)\{([^{}]*)\}", tree):
        paths = ",".join(braces[1] + item for item in braces[2].split(",") if item)
        tree = tree[: braces.start()] + paths + tree[braces.end() :]
    for path in tree.split(","):
        yield tuple(path.removesuffix("::self").split("::"))


def paths_in(file: Path) -> list[Module]:
    code = re.sub(r"//.*", "", file.read_text().partition("#[cfg(test)]\nmod tests {")[0])
    trees = USE.findall(code) + INLINE_PATH.findall(USE.sub("", code))
    return [path for tree in trees for path in expand(tree)]


def home(path: Module, user: Module, imports: dict[Module, list[Module]]) -> Module:
    """The module that defines what `user` calls `path`, through any re-exports."""
    at = user
    for step in path:
        if step in {"crate", "super", "self"}:
            at = {"crate": (), "super": at[:-1], "self": at}[step]
        elif (*at, step) in imports:
            at = (*at, step)
        else:
            origins = (other for other in imports[at] if other[-1] == step and at != user)
            return next((home(origin, at, imports) for origin in origins), at)
    return at


def circles(source: Path) -> Iterator[str]:
    """Among the children of each module. A child may use what its parent defines."""
    imports = {}
    for file in source.rglob("*.rs"):
        module = file.relative_to(source).with_suffix("").parts
        if "tests" not in module:
            is_root = module[-1] == "mod" or module in {("lib",), ("main",)}
            imports[module[:-1] if is_root else module] = paths_in(file)
    graph = defaultdict(set)
    for user, paths in imports.items():
        for used in (home(path, user, imports) for path in paths):
            forks = (
                n for n, pair in enumerate(zip(user, used, strict=False)) if len(set(pair)) > 1
            )
            if (fork := next(forks, None)) is not None:
                graph["::".join(user[: fork + 1])].add("::".join(used[: fork + 1]))
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            circle = error.args[1][::-1]
            graph[circle[0]].remove(circle[1])
            yield f"{source.parent.name}: a circle of imports: {' -> '.join(circle)}"


def internal_uses() -> Iterator[str]:
    for file in CRATES.glob("*/src/**/*.rs"):
        name = file.relative_to(CRATES).as_posix()
        for path in paths_in(file) if name.startswith(DECIDING) else []:
            if "internal" in path and path[-1] not in FOR_METRICS:
                yield f"{name} decides requests, and uses {'::'.join(path)}"


problems = [line for source in CRATES.glob("penstock*/src") for line in circles(source)]
problems += internal_uses()
sys.exit("\n".join(problems) or None)
