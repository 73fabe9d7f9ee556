"""The settings that speed up imports must not change what `inspect` answers."""

import inspect
import json


def test_inspect_still_finds_the_module_of_some_code():
    assert inspect.getmodule(json.loads.__code__) is json
    assert inspect.getmodule(compile("", "nowhere.py", "exec")) is None
