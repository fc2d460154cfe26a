"""The templates of the pages that lsmkv writes."""

from PyInstaller.utils.hooks import collect_data_files  # type: ignore[import-untyped]

datas = collect_data_files("lsmkv", excludes=["**/*.pyx", "**/*.pxi", "**/*.c"])
