"""The command line. Results go to standard output; progress and logs to standard error."""
