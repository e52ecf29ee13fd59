"""The page that `detect` writes, in a real browser."""

import os
import shutil
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from browsers import FirefoxTab
from video.cameras import commotion_detector, scene
from video.clips import Track, write_clip

from xdeval.video import VideoDetector, detect_all

# How far the brightness of the picture that is shown varies along a row. It is high in an event.
SPREAD = """video => {
  const canvas = document.createElement("canvas").getContext("2d");
  canvas.drawImage(video, 0, 0);
  const row = canvas.getImageData(8, 20, 56, 1).data.filter((_, at) => at % 4 == 0);
  return Math.max(...row) - Math.min(...row);
}"""


@pytest.fixture
def server(tmp_path):
    """The address of one that knows no ranges."""
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def show(chromium, server, tmp_path):
    """Detects in a clip, and opens the page as a file or from the server."""
    page, errors = chromium.new_page(viewport={"width": 1100, "height": 600}), []
    page.on("pageerror", errors.append)
    page.set_default_timeout(10_000)

    def open_page(clip, *, served=False):
        detect_all(VideoDetector(commotion_detector()), clip, out=tmp_path / "pages/e.html")
        root = server if served else tmp_path.as_uri()
        page.goto(f"{root}/pages/e.html")
        return page

    yield open_page
    page.close()
    assert not errors


def clip_with_an_event(path, first_timestamp=0, **options):
    """12 s, with an event from 4 to 6 s and another from 10 s on."""
    picture = scene(lambda time: 4 <= time - first_timestamp < 6 or time - first_timestamp >= 10)
    times = [first_timestamp + n / 24 for n in range(12 * 24)]
    return write_clip(path, picture=picture, times=times, **options)


def wait_for_playhead(page, seconds):
    page.wait_for_selector(f".playhead[transform^='translate({seconds}']", state="attached")
    page.wait_for_function("!document.querySelector('video').seeking")


def test_the_timeline_and_the_times_seek(show, tmp_path):
    clip = clip_with_an_event(tmp_path / "=a #1 <b>&.webm", codec="libvpx")
    page = show(clip)
    assert page.inner_text("h2") == str(clip)
    assert page.inner_text("tbody tr").split() == [
        "0:04.0",
        "0:06.0",
        "0:04.0",
        "commotion",
        "1.00",
    ]
    timeline = page.locator(".timeline")
    timeline.click(position={"x": timeline.bounding_box()["width"] * 0.79, "y": 20})
    wait_for_playhead(page, "9.4")
    page.click("tbody button")
    wait_for_playhead(page, "4)")
    assert page.locator("tr[aria-current]").count() == 1
    assert page.is_hidden(".problem")
    clip.unlink()
    page.reload()
    assert "has been moved" in page.wait_for_selector(".problem").inner_text()


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_it_finds_the_moment_despite_late_timestamps_and_a_server_without_ranges(
    show, tmp_path, name
):
    page = show(clip_with_an_event(tmp_path / name, first_timestamp=5), served=True)
    page.click("tbody button")
    wait_for_playhead(page, "4)")
    page.wait_for_function(f"({SPREAD})(document.querySelector('video')) > 60")
    page.locator("tbody button").nth(1).click()
    page.wait_for_function(f"({SPREAD})(document.querySelector('video')) < 30")
    assert page.is_hidden(".problem")
    if name == "a.mp4":  # Chromium ends it at 12 s of its timestamps, which is 7 s into it.
        page.locator("tbody button").nth(3).click()
        assert "timestamps start at 5.0 s" in page.wait_for_selector(".problem").inner_text()


@pytest.mark.parametrize("sound", [None, Track(3)], ids=["silent", "with sound"])
def test_a_codec_that_browsers_lack_is_named(show, tmp_path, sound):
    page = show(write_clip(tmp_path / "a.mp4", 3, codec="mpeg4", sound=sound))
    assert "(MPEG-4 part 2)" in page.wait_for_selector(".problem").inner_text()
    assert page.is_hidden("video")


def test_the_player_stays_in_view_beside_many_events(show, tmp_path):
    page = show(write_clip(tmp_path / "a.mp4", 56, scene(lambda time: time % 2 < 0.6), fps=12))
    assert page.locator("tbody tr").count() == 28
    for width in 1100, 390:
        page.set_viewport_size({"width": width, "height": 600})
        page.locator("tbody button").last.click()
        video, row = page.locator("video").bounding_box(), page.locator("tr").last.bounding_box()
        assert page.evaluate("scrollY") > 100
        assert 0 <= video["y"] < video["y"] + video["height"] <= row["y"] < 600
        assert page.evaluate("document.documentElement.scrollWidth") <= width


def test_a_video_on_another_drive_is_linked_by_its_whole_address(show, tmp_path, monkeypatch):
    def as_on_windows(*_):
        raise ValueError("path is on mount 'D:', start on mount 'C:'")

    with monkeypatch.context() as patch:
        patch.setattr(os.path, "relpath", as_on_windows)
        page = show(clip_with_an_event(tmp_path / "a #1.mp4"))
    page.click("tbody button")
    wait_for_playhead(page, "4)")


def test_firefox_which_counts_time_otherwise_finds_the_same_moment(need, server, tmp_path):
    path = need(shutil.which("firefox-esr") or shutil.which("firefox"), "needs firefox on PATH")
    clips = [
        clip_with_an_event(tmp_path / name, first_timestamp=5, codec="libvpx-vp9")
        for name in ("a.webm", "b.mp4")
    ]
    with closing(FirefoxTab(path, tmp_path)) as tab:
        for clip in clips:
            detect_all(VideoDetector(commotion_detector()), clip, out=f"{clip}.html")
            tab.open(f"{server}/{clip.name}.html")
            for column, test in (1, "> 60"), (2, "< 30"):
                tab.click(f"tbody td:nth-child({column}) button")
                tab.wait(f"({SPREAD})(document.querySelector('video')) {test}")
            assert tab.value("document.querySelector('.problem').hidden")
