"""Finding everything that is wrong with an index file, however damaged it is."""

from itertools import islice

from attnindex.errors import StoreError
from attnindex.store.consistency import content_problems
from attnindex.store.store import Store
from attnindex.store.structure import Survey

_MAX_PROBLEMS = 100


def check_store(store: Store) -> list[str]:
    store.check_open()
    problems: list[str] = []
    try:
        with store.last_commit(afresh=True) as view:
            survey = Survey(view.commit).all()
            problems += survey.messages()
        if not survey.problems:  # Or else each damaged page would be reported again for each image in it.
            with store.reading() as snapshot:
                problems.extend(islice(content_problems(snapshot), _MAX_PROBLEMS))
    except StoreError as error:
        problems.append(str(error))
    return problems[:_MAX_PROBLEMS]
