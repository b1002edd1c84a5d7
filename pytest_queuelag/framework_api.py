"""Everything that a package needs to add a job framework: see docs/reference/extending.md.

The names are listed in framework_api.pyi and load on first use, so that declaring a `Framework` imports no client.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__package__, __file__)
