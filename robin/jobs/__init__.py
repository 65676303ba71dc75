"""What a job is: its definition, options, arguments and middleware."""
