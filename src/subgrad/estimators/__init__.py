"""scikit-learn estimators: thin names over one loss × penalty model."""
