"""`python -m robin`."""

from robin.cli.main import main

main(prog_name="robin")
