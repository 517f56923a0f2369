"""Network files. Each reader gives `Declared` variables, and one builder checks them all."""
