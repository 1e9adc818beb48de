"""`python -m neardup_db` is the `neardup-db` command."""

from neardup_db.cli import main

if __name__ == "__main__":
    main(prog_name="neardup-db")
