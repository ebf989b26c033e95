"""One module for each command. `dure.cli.main` loads only the one that is run."""
