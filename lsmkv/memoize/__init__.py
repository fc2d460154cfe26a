"""`memoize`: keeps a function's results in a store. A needless miss is allowed, a wrong hit never.

decorator.py is the place to start. A result's key holds digests of descriptions: of the call
(calls.py) and of the function (versions.py). Both use the one walk of description.py.

A function also depends on what it does not name. unnamed.py finds the user's code that libraries
can reach, and setup.py the statements that gave libraries their state. process.py has the
environment, and workers.py what a worker has from its parent. watch.py notices later changes.
"""

from lsmkv.memoize.decorator import memoizer

__all__ = ["memoizer"]
