"""A folder that stands for the host: no container is given it, so nothing in it may change."""
import os


class Outside:
    SECRET = "canary-7f3a"

    def __init__(self, path):
        self.path = path
        self.canary = path / "canary"
        self.folder = path / "folder"
        self.folder.mkdir(parents=True)
        self.canary.write_text(self.SECRET)
        self._before = self._snapshot()

    def _snapshot(self):
        entries = {}
        for path in [self.path, *self.path.rglob("*")]:
            info = os.lstat(path)
            # Any write, chown or chmod moves the change time; any mount changes the device or inode.
            entries[str(path)] = (info.st_dev, info.st_ino, info.st_mode, info.st_uid, info.st_gid,
                                  info.st_size, info.st_ctime_ns)
        return entries

    def assert_untouched(self):
        assert self._snapshot() == self._before
        assert self.canary.read_text() == self.SECRET
