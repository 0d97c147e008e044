import dataclasses
import json
import pickle

import pytest

import siteatlas
from siteatlas.core.errors import Code, Option, Problem, SitemapError


def test_library_spells_options_as_keywords():
    with pytest.raises(SitemapError, match=r"^max_entries must be a number >= 1, got 0$") as caught:
        siteatlas.scan([], max_entries=0)
    assert caught.value.options == ("max_entries",)


def test_command_line_spells_options_as_flags(cli):
    assert "--max-entries must be a number >= 1, got 0" in cli("urls", "example.com", "--max-entries", "0").err


def test_options_survive_conversion_storage_and_pickling():
    error = SitemapError(Code.LIMIT_EXCEEDED, t"over {1000:,}: use {Option('strict', False)}").with_document("a.xml")
    problem = pickle.loads(pickle.dumps(error)).to_problem()
    assert (problem.message, problem.options) == ("a.xml: over 1,000: use strict=False", ("strict",))
    assert Problem.from_record(json.loads(json.dumps(dataclasses.asdict(problem)))) == problem


def test_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="max_entrys"):
        siteatlas.scan([], max_entrys=1)


def test_count_option_takes_only_an_integral_float():
    urls = ["https://example.com/a", "https://example.com/b"]
    assert len(siteatlas.scan(urls, limit=1.0, max_entries=float("inf"))) == 1
    with pytest.raises(SitemapError, match=r"limit must be an integer, got 1\.5"):
        siteatlas.scan(urls, limit=1.5)
