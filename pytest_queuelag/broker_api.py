"""Everything that a package needs to add a broker: see docs/reference/extending.md.

The names are listed in broker_api.pyi and load on first use, so that declaring a `Broker` keeps pytest's start light.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__package__, __file__)
