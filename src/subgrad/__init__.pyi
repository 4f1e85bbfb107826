from . import operators as operators
from .result import Result as Result
from .tables.model import TableModel as TableModel
from .tables.model import load_model as load_model

__version__: str
