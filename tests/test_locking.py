"""The lock on a folder, in terms that hold on every system."""

import subprocess
import sys
import threading

from opwright._locking import locked

HOLD = """
import sys
from opwright._locking import locked
with locked(sys.argv[1]):
    print("held", flush=True)
    sys.stdin.read()
"""


def test_a_writer_waits_for_the_same_folder_until_its_holder_is_killed(tmp_path):
    (other := tmp_path / "other").mkdir()

    def writer(folder):
        def write():
            with locked(folder):
                pass

        thread = threading.Thread(target=write, daemon=True)
        thread.start()
        return thread

    command = [sys.executable, "-c", HOLD, tmp_path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as p:
        assert p.stdout.readline().strip() == b"held"
        waiting, free = writer(other / ".."), writer(other)
        free.join(30)
        waiting.join(0.3)
        assert waiting.is_alive() and not free.is_alive()
        p.kill()
        waiting.join(30)
        assert not waiting.is_alive()
    assert list(tmp_path.rglob("*")) == [other]
