import io

import msgspec
import pytest

from cyclecast.report.streaming import write_json


class Result(msgspec.Struct):
    name: str
    first: list
    between: dict
    last: list


@pytest.mark.parametrize("lengths", [(0, 0), (3, 4097), (4096, 1), (8192, 10_000)])
def test_pieces_add_up_to_the_whole(lengths):
    first, last = ([{"n": n, "text": "é\0]"} for n in range(length)] for length in lengths)
    result, file = Result("a\0b", first, {"x": [1]}, last), io.StringIO()
    write_json(result, file)
    assert file.getvalue() == msgspec.json.encode(result).decode() + "\n"
