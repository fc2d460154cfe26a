"""Checks the large values of a store: its blob files, the pointers into them, and their counts."""

from array import array
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress

from lsmkv.blobs.format import BlobInfo, file_name, file_of_log, value_of
from lsmkv.blobs.reader import BlobFile, Blobs
from lsmkv.codec.hashing import Buffer
from lsmkv.codec.pointers import Pointer, pointer_in
from lsmkv.errors import CorruptionError
from lsmkv.fs import ReadableFile
from lsmkv.maintenance.backup.files import content_of
from lsmkv.maintenance.backup.place import Content
from lsmkv.maintenance.blob_files import checked_pieces
from lsmkv.maintenance.rows import check_value
from lsmkv.maintenance.survey import Problems, Survey
from lsmkv.version.manifest import COPIES


class CheckedBlobFile:
    """Notes the values up to the first damage, so that a pointer to one costs no second read."""

    def __init__(
        self, file: ReadableFile, info: BlobInfo, progress: Callable[[int], object]
    ) -> None:
        self.problems = Problems()
        self._offsets, self._sizes, self._checksums = array("Q"), array("Q"), array("Q")
        with self.problems.noted(file.path):
            for data, pointer in checked_pieces(file, info):
                progress(len(data))
                if pointer:
                    self._take(data, pointer, file.path)

    def _take(self, record: Buffer, pointer: Pointer, path: str) -> None:
        try:
            check_value(value_of(record, pointer, path))
        except CorruptionError as error:
            raise error._at(path, pointer.offset) from None
        self._offsets.append(pointer.offset)
        self._sizes.append(pointer.size)
        self._checksums.append(pointer.checksum)

    def holds(self, pointer: Pointer) -> bool:
        at = bisect_left(self._offsets, pointer.offset)
        return at < len(self._offsets) and pointer[1:] == (
            self._offsets[at],
            self._sizes[at],
            self._checksums[at],
        )


class CheckedValues:
    """`known` has the files that were checked for another backup, and gets those checked here."""

    def __init__(
        self,
        survey: Survey,
        progress: Callable[[int], object],
        known: dict[Content, CheckedBlobFile] | None = None,
    ) -> None:
        self._survey, self.problems = survey, Problems()
        self._checked: dict[int, CheckedBlobFile] = {}
        logs = {file_of_log(number): file for number, file in survey.logs.items()}
        self.blobs = Blobs({n: BlobFile(file) for n, file in (survey.blobs | logs).items()})
        infos, known = (
            survey.manifest.blobs if survey.manifest else (),
            {} if known is None else known,
        )
        for info in infos:
            if info.file in survey.blobs:
                if (content := content_of(info)) not in known:
                    known[content] = CheckedBlobFile(survey.blobs[info.file], info, progress)
                self._checked[info.file] = known[content]
                self.problems += known[content].problems
        # A file is blamed once, however many pointers lead into it.
        self._blamed = {
            i.file for i in infos if i.file not in self._checked or self._checked[i.file].problems
        }

    def follow(self, entries: Iterable[bytes], problems: Problems) -> None:
        """Check the pointers among `entries`."""
        for pointer in filter(None, map(pointer_in, entries)):
            if pointer.file not in self._blamed and (fault := self.fault_of(pointer)):
                problems += fault
                self._blamed.add(pointer.file)

    def fault_of(self, pointer: Pointer) -> Problems:
        """Empty if its value is sound."""
        fault, checked = Problems(), self._checked.get(pointer.file)
        if checked is None or not checked.holds(pointer):
            path = self._survey.folder.path_of(file_name(pointer.file))
            with fault.noted(path, pointer.offset):
                if checked and not checked.problems:
                    raise CorruptionError("it lacks the value that a pointer names")
                check_value(self._file(pointer.file).read(pointer))
        return fault

    def _file(self, number: int) -> BlobFile:
        # A live writer's log may have come to point into a file that is newer than the survey.
        if number not in self.blobs.files and self._survey.is_out_of_date():
            with suppress(FileNotFoundError):
                self.blobs.files[number] = BlobFile(self._survey.folder.open(file_name(number)))
        if number not in self.blobs.files:
            raise CorruptionError("a value lies in this file, which the store lacks")
        return self.blobs.files[number]


def check_live_bytes(survey: Survey, of_tables: Iterable[Counter[int]]) -> Problems:
    """For a store that is otherwise sound. With too low a count, it would delete a file in use."""
    problems, pointed = Problems(), Counter[int]()
    for by_file in of_tables:
        pointed.update(by_file)
    stated = Counter(
        {i.file: i.live_bytes for i in (survey.manifest.blobs if survey.manifest else ())}
    )
    for file in sorted(stated | pointed):
        if stated[file] != pointed[file]:
            reason = (
                f"it counts {stated[file]} live bytes in {file_name(file)}, not {pointed[file]}"
            )
            problems.add(reason, survey.folder.path_of(COPIES[0]))
    return problems
