"""The checks behind `unbait doctor`."""
