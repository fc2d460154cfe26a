"""Tells PyInstaller about the files that no import leads to."""

import os


def hook_folders() -> list[str]:
    return [os.path.dirname(__file__)]
