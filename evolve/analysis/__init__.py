"""What is said of a finished search: its report, waiting times, and testing a file again."""
