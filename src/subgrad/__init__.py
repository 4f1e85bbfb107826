"""Convex problems with kinks, solved fast and with a proof of how close the answer is.

Every public name is imported on first use, so that `import subgrad` loads nothing heavy.
`__init__.pyi` lists them, for this loader and for type checkers alike.
"""

import lazy_loader

__version__ = "0.2.0"
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
