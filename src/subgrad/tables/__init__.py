"""From a table as people save it to a design matrix, a fitted model and predictions."""
