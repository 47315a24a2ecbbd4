"""`python -m transcribe_convert`."""

from .cli import main

main()
