"""Packing a command from parts."""

import hiredis
from hypothesis import given
from hypothesis import strategies as st

from robin.store.redis.connection import PackedPart, pack_in_parts

WORDS = st.one_of(st.binary(max_size=3), st.text(max_size=3), st.integers(), st.floats(allow_nan=False))
PARTS = st.one_of(
    st.lists(WORDS, max_size=3),
    st.lists(st.binary(min_size=2, max_size=2), min_size=16, max_size=18),
    st.lists(st.sampled_from(["ab", "é", "\r\n"]), min_size=16, max_size=18),
    st.lists(st.sampled_from(["", "a", "é"]), min_size=16, max_size=18),
    st.lists(st.sampled_from([b"ab", "ab", 12]), min_size=16, max_size=18),
)


@given(st.lists(PARTS, max_size=3))
def test_a_command_is_packed_as_hiredis_packs_it(parts):
    words = [word for part in parts for word in part]
    assert pack_in_parts([["EVALSHA"], *parts]) == hiredis.pack_command(("EVALSHA", *words))
    assert pack_in_parts([["EVALSHA"], *map(PackedPart, parts)]) == hiredis.pack_command(("EVALSHA", *words))
