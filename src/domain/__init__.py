"""The business rules: frozen values, events and folds. Time and ids are passed in."""
