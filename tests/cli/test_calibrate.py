import json

from video.clips import DARK, alive, write_clip

pytest_plugins = ["video.fixtures"]


def test_the_threshold_keeps_detect_within_the_budget(cli, planted_option, tmp_path):
    # A flash every 4 s, each brighter than the last, over 36 s that can raise an alarm.
    def picture(time):
        return alive(DARK + 20 * int(time // 4) * (time % 4 < 0.6), time)

    clip = write_clip(tmp_path / "normal.mkv", 38.7, picture, codec="ffv1")
    options = clip, *planted_option, "--mode", "online"
    result = json.loads(cli("calibrate", *options, "--budget", 450, "--json").out)
    assert (result["hours"], result["false_alarms"]) == (0.01, 4)
    threshold = cli("calibrate", *options, "--budget", 450).out.split()[1]
    found = json.loads(cli("detect", *options, "--threshold", threshold, "--json").out)
    assert len(found["videos"][0]["events"]) == 4


def test_too_little_footage_is_refused_before_any_weights_are_needed(cli, shared, tmp_path):
    outcome = cli("calibrate", write_clip(tmp_path / "a.mp4", 6), "--budget", 2)
    assert (outcome.status, outcome.out) == (2, "")
    assert "needs at least 90.0 minutes that can raise one, and this has 0.1" in outcome.err
