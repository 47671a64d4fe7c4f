"""``python -m distgssl`` is the ``distgssl`` command."""

from distgssl.cli.main import run

if __name__ == "__main__":
    run()
