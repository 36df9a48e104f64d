"""`python -m attnindex` is the command line."""

from attnindex.cli import main

if __name__ == "__main__":
    main(prog_name="attnindex")
