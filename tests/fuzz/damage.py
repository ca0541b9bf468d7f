"""Strategies that spoil one part of something sound, and so get past a reader's first checks."""

from hypothesis import strategies as st

JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner, max_size=2)
    ),
    max_leaves=4,
)


@st.composite
def damaged(draw, value):
    """The value with one of its parts, at any depth, left out or replaced."""
    if not (value and isinstance(value, dict | list)) or draw(st.integers(0, 5)) == 5:
        return draw(JSON)
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    changed = value.copy()
    if draw(st.integers(0, 5)) == 5:
        del changed[key]
    else:
        changed[key] = draw(damaged(value[key]))
    return changed
