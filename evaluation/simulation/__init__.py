"""The site simulator behind `unbait simulate`, `unbait demo` and the quality benchmarks."""
