"""`python worker.py ADDRESS`: runs each case that it is sent, as asv would in a new process."""

import sys
import traceback
from contextlib import chdir, suppress
from multiprocessing.connection import Client


def serve(address: str) -> None:
    with Client(address) as connection, suppress(EOFError):
        # Only now, so that a failure ends the connection and asv does not wait for ever.
        from asv_runner._aux import posix_redirect_output
        from asv_runner.run import _run

        while True:
            arguments, cwd, output = connection.recv()
            with posix_redirect_output(output, permanent=False), chdir(cwd):
                try:
                    _run(arguments)
                    status = 0
                except Exception:
                    traceback.print_exc()
                    status = 1
            connection.send(status)


if __name__ == "__main__":
    serve(sys.argv[1])
