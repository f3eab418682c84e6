"""One module for each subcommand. Its `run_command` declares the arguments, and its docstring is the help."""
