"""From an input event to the end of the frame that shows its effect, timed inside the page."""

import random
import statistics
from collections.abc import Callable

from playwright.sync_api import Locator, Page

SAMPLES = 100
# A message posted from an animation frame is delivered once that frame has been painted. Frames in which the page
# still waits for what it is to show do not count.
_LISTEN = """type => addEventListener(type, (event) => {
  window.painted = new Promise((done) => requestAnimationFrame(function frame() {
    if (document.querySelector(".reel [aria-busy]")) return requestAnimationFrame(frame);
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = () => done(performance.now() - event.timeStamp);
    port2.postMessage(0);
  }));
}, true)"""


def next_frame(page: Page) -> None:
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def click_time(page: Page, control: Locator) -> float:
    """Milliseconds from one click until its effect is painted."""
    page.evaluate(_LISTEN, "click")
    control.click()
    return float(page.evaluate("painted"))


def paint_times(
    page: Page, event: str, act: Callable[[random.Random], object], position: str, samples: int = SAMPLES
) -> list[float]:
    """Milliseconds. `position` is JavaScript for the cursor; an action that does not move it is not counted."""
    page.evaluate(_LISTEN, event)
    chance, times = random.Random(0), list[float]()
    for _ in range(samples * 3):
        before = page.evaluate(position)
        page.wait_for_timeout(30 + chance.random() * 17)  # anywhere between two frames
        act(chance)
        took = page.evaluate("painted")
        times += [took] * (page.evaluate(position) != before)
        if len(times) == samples:
            return times
    raise RuntimeError(f"Only {len(times)} of the {event} events moved the cursor.")


def spread(times: list[float]) -> str:
    return f"{statistics.median(times):.0f} / {statistics.quantiles(times, n=20)[-1]:.0f} ms"
