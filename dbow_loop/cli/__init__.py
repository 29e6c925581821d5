"""The `dbow-loop` command. Modules here import heavy libraries only inside the function that runs."""
