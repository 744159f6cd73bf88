"""Python runs this first in a worker with `listen`. It changes nothing until uvicorn or gunicorn is imported."""

import os
import sys

HERE = os.path.dirname(os.path.abspath(__file__))
MODULES = ("uvicorn.server", "gunicorn.arbiter", "gunicorn.workers.base", "gunicorn.workers.gthread")


class Finder:
    """Lets the usual finders load a server's module, and then adapts it."""

    def find_spec(self, name, path=None, target=None):
        if name not in MODULES:
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec:
            load = spec.loader.exec_module

            def load_and_adapt(module):
                load(module)
                import tsup_ervisor_servers

                getattr(tsup_ervisor_servers, "adapt_" + name.replace(".", "_"))(module)

            spec.loader.exec_module = load_and_adapt
        return spec


def run_hidden_sitecustomize():
    """This file has the name of the one that the system or a tracing agent may have."""
    from importlib.machinery import PathFinder

    spec = PathFinder.find_spec("sitecustomize", [folder for folder in sys.path if os.path.abspath(folder) != HERE])
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules["sitecustomize"] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules["sitecustomize"])


if sys.version_info >= (3, 7):
    sys.meta_path.insert(0, Finder())
    run_hidden_sitecustomize()
