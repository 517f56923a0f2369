"""Named laws: frozen values whose formulas are written once, for numbers and arrays alike."""
