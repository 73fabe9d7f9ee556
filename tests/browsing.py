"""Helpers for the tests that open the player in a real browser."""

from pathlib import Path

import numpy as np
from playwright.sync_api import expect

PIXELS = """canvas => {
    const { width, height } = canvas;
    return [height, width, [...canvas.getContext("2d").getImageData(0, 0, width, height).data]];
}"""


def address(path, fragment=""):
    return Path(path).absolute().as_uri() + fragment


def at_step(page, step):
    expect(page.locator("#player")).to_have_attribute("data-step", str(step))
    return page


def seek(page, step):
    expect(page.locator("#player")).to_have_attribute("data-scene", "0")
    page.locator("#scrubber").fill(str(step))
    page.locator("#scrubber").blur()
    return at_step(page, step)


def pixels(canvas):
    height, width, values = canvas.evaluate(PIXELS)
    return np.reshape(values, (height, width, 4))[..., :3]


def numbers(locator):
    return [float(text.replace("\u2212", "-").rstrip("%")) for text in locator.all_inner_texts()]
