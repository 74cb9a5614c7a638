"""The manual shows what its code prints and draws."""

import re

import manual
import pytest

import credibly as cr
import credibly.errors

DRAWS = """```python
import credibly as cr

print("mean", cr.Normal(5, 1).sample(10_000, seed=0).mean().round(4), "of", 10_000)
```

```text
{}
```
"""


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_page_shows_its_output(page):
    assert manual.stale(page) == [], "Run tests/manual.py on the page."


@pytest.mark.parametrize(
    ("shown", "is_stale"),
    [
        ("mean 5.0100 of 10000", False),
        ("mean 5.3000 of 10000", True),
        ("mean 5.0100 of 10002", True),
        ("mode 5.0100 of 10000", True),
    ],
)
def test_only_monte_carlo_error_is_forgiven(tmp_path, shown, is_stale):
    page = tmp_path / "page.md"
    page.write_text(DRAWS.format(shown))
    assert bool(manual.stale(page)) == is_stale


def test_every_image_is_drawn_by_the_code_above_it():
    drawn = {
        (page.parent / example["image"]).resolve()
        for page in manual.PAGES
        for example in manual.examples(page)
        if example["image"]
    }
    images = manual.ROOT / "docs" / "images"
    # A benchmark draws that one.
    assert set(images.iterdir()) == drawn | {images / "scaling.png"}


def test_the_reference_has_every_public_name():
    page = (manual.ROOT / "docs" / "reference" / "api.md").read_text("utf-8")
    listed = set(re.findall(r"^::: \S+\.(\w+)$", page, re.MULTILINE)) | set(vars(credibly.errors))
    assert set(cr.__all__) - listed == {"__version__"}
