"""A disk that can be filled: a small tmpfs, or where none may be mounted, a file size limit."""

import resource
import shutil
import subprocess
from contextlib import contextmanager, suppress
from pathlib import Path


class SmallDisk:
    """Start each process that uses it with `popen`."""

    def __init__(self, folder, size, mounted):
        self.folder, self.mounted, self._size, self._limit = folder, mounted, size, size
        self._processes = []

    def _limited(self, process):
        if not self.mounted and process.poll() is None:
            limits = self._limit, resource.RLIM_INFINITY
            resource.prlimit(process.pid, resource.RLIMIT_FSIZE, limits)
        return process

    def popen(self, command, **options):
        self._processes.append(self._limited(subprocess.Popen(command, **options)))
        return self._processes[-1]

    def _set_limit(self, limit):
        self._limit = limit
        for process in self._processes:
            self._limited(process)

    def fill(self):
        """To the last byte, as another program's logs would."""
        self._set_limit(0)
        if self.mounted:
            with (self.folder / "filler").open("ab", 0) as file, suppress(OSError):
                while shutil.disk_usage(self.folder).free:
                    file.write(bytes(1 << 16))

    def enlarge(self):
        self._set_limit(resource.RLIM_INFINITY)

    def free(self):
        self._set_limit(self._size)
        (self.folder / "filler").unlink(missing_ok=True)


@contextmanager
def small_disk(folder, megabytes=5):
    (folder := Path(folder).resolve()).mkdir(parents=True)
    mount = ["mount", "-t", "tmpfs", "-o", f"size={megabytes}m", "tmpfs", folder]
    mounted = not subprocess.run(mount, capture_output=True).returncode
    try:
        yield SmallDisk(folder, megabytes << 20, mounted)
    finally:
        if mounted:
            subprocess.run(["umount", "--lazy", folder], check=True)
