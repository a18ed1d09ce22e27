import sys

if __name__ == "__main__":
    # With -m, Python puts the current directory first, and it may be a stranger's.
    if not sys.flags.safe_path:
        del sys.path[0]

    from pyroost.client import main

    main()
