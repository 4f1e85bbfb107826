from . import operators as operators
from .estimators.classifiers import LogisticRegression as LogisticRegression
from .estimators.cross_validation import ElasticNetCV as ElasticNetCV
from .estimators.cross_validation import LassoCV as LassoCV
from .estimators.cross_validation import PathCV as PathCV
from .estimators.path import RegularizationPath as RegularizationPath
from .estimators.path import regularization_path as regularization_path
from .estimators.regressors import ElasticNet as ElasticNet
from .estimators.regressors import GroupLasso as GroupLasso
from .estimators.regressors import HuberRegression as HuberRegression
from .estimators.regressors import Lasso as Lasso
from .result import Result as Result
from .tables.model import TableModel as TableModel
from .tables.model import load_model as load_model

__version__: str
