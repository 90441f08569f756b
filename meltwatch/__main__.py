"""`python -m meltwatch`."""

from meltwatch.cli.app import main

if __name__ == "__main__":
    main()
