"""The simulated disk under Windows' rules, among them those that Wine does not enforce.

They are as Microsoft documents them for files that are opened without FILE_SHARE_DELETE:

- a file that is open or mapped cannot be deleted, renamed, replaced or emptied;
- a lock is mandatory: nobody else can read or write what it covers. Here that is the whole of a
  mutex's file. The folder's lock covers, as the real one does, no byte that its file has;
- a path has at most 259 characters.

A folder with open files cannot be renamed either, but a `Folder` has no call that could try.
"""

import errno
import weakref

from . import disk

MAX_PATH = 260  # with the zero that ends it


class WindowsDisk(disk.Disk):
    def __init__(self, directories=()):
        super().__init__(directories)
        self.opened = []  # the folder that opened it, the file, and a weak reference to its user

    def open_folder(self, path, *_, **__):
        return Folder(self, str(path))


class Folder(disk.Folder):
    def _used_by(self, name, user):
        with self.disk.lock:
            alive = [entry for entry in self.disk.opened if entry[2]() is not None]
            self.disk.opened = [*alive, (self, self._directory.files.get(name), weakref.ref(user))]
        return user

    def _refuse_if_open(self, *names):
        files = [self._directory.files.get(name) for name in names]
        for _, file, user in self.disk.opened:
            if file and file in files and user() is not None and not getattr(user(), "closed", 0):
                raise PermissionError(errno.EACCES, "the file is in use", self.path_of(names[0]))

    def _refuse_if_barred(self, name):
        if len(path := self.path_of(name)) >= MAX_PATH:
            raise FileNotFoundError(errno.ENOENT, "the path is too long", path)
        with self.disk.lock:
            held = {m.name for m in self.disk.locked.mutexes if m.folder.path == self.path}
            if name in held - {"LOCK"}:
                raise PermissionError(errno.EACCES, "the file is locked", path)

    def read(self, name):
        self._refuse_if_barred(name)
        return super().read(name)

    def open(self, name, *, immutable=True):
        self._refuse_if_barred(name)
        return self._used_by(name, super().open(name))

    def create(self, name, exclusive=False):
        self._refuse_if_barred(name)
        if not exclusive:
            self._refuse_if_open(name)
        return self._used_by(name, super().create(name, exclusive))

    def append_to(self, name):
        self._refuse_if_barred(name)
        return self._used_by(name, super().append_to(name))

    def open_log(self, name):
        self._refuse_if_barred(name)
        return self._used_by(name, super().open_log(name))

    def rename(self, old, new):
        self._refuse_if_open(old, new)
        super().rename(old, new)

    def remove(self, name):
        self._refuse_if_open(name)
        super().remove(name)

    def lock(self, name, timeout, shared=False):
        return self._used_by(name, super().lock(name, timeout, shared))

    def mutex(self, name):
        return self._used_by(name, super().mutex(name))

    def byte_locks(self, name):
        return self._used_by(name, super().byte_locks(name))

    def shared_words(self, name, count):
        return self._used_by(name, super().shared_words(name, count))

    def free_locks(self):
        super().free_locks()
        self.disk.opened = [entry for entry in self.disk.opened if entry[0] is not self]
