import json

from features.feature_files import audio_path, write_video


def test_real_features_are_sound_but_incomplete(cli, shared):
    folder = shared / "mirror/annadeng8"
    alone, as_test_set = (
        cli("data", "check", folder, "--split", "all"),
        cli("data", "check", folder),
    )
    assert (alone.status, as_test_set.status) == (0, 1)
    assert "rgb: 2 test videos; 326 rows, 1024 wide, 5 crops" in as_test_set.out
    assert as_test_set.out.endswith(f"{2 * 798:,} problems: {2 * 798:,} missing.\n")


def test_json_names_each_damaged_file(cli, tmp_path):
    write_video(tmp_path, "a", 3, widths=(2048, 128))
    audio_path(tmp_path, "a").write_bytes(audio_path(tmp_path, "a").read_bytes()[:200])
    outcome = cli("data", "check", tmp_path, "--split", "all", "--json")
    found = [(each["kind"], each["path"]) for each in json.loads(outcome.out)["problems"]]
    assert outcome.status == 1
    assert found == [("wrong-width", None), ("truncated", str(audio_path(tmp_path, "a")))]
