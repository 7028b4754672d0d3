"""`python -m acl`."""

from acl.cli import main

if __name__ == "__main__":
    main()
