from . import operators as operators
from .result import Result as Result

__version__: str
