"""What the stress tests share: changes to an index, and what they should leave in it."""

import multiprocessing
import re

import click

from tests.support import toy

FIRST_ID = 1000  # The first few adds then fill a segment of postings, and start to merge it.
# A fork starts at once, with everything imported, so that the time goes into the store.
PROCESSES = multiprocessing.get_context("fork")
IMAGES_PER_COMMIT = 3  # A transaction adds this many images together.


def require(condition, message):
    if not condition:
        raise click.ClickException(message)


def commit(index, changes):
    """Commit `changes`, which maps each key to an image's number, or to None. If it is empty, compact."""
    if not changes:
        index.compact()
    elif len(changes) == 1:
        change(index, changes)
    else:
        with index.transaction():
            change(index, changes)


def change(index, changes):
    for key, number in changes.items():
        if number is not None:
            mark = f"<mark {number}>" * (500 if number % 2 else 1)  # Half of them fill pages of their own.
            index.add(toy.picture(number), key=key, metadata={"number": number, "mark": mark})
        elif key in index:
            index.remove(key)


def changed(state, changes):
    return {key: number for key, number in (state | changes).items() if number is not None}


def numbers_in(index):
    return {key: index.get(key).metadata["number"] for key in index}


def marks_in(path):
    """Return the numbers of the images whose metadata is anywhere in a file."""
    return {int(mark) for mark in re.findall(rb"<mark (\d+)>", path.read_bytes())}
