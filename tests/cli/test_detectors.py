import json


def test_the_list_gives_modes_licences_and_sources(cli):
    rows = {row["name"]: row for row in json.loads(cli("detectors", "--json").out)["detectors"]}
    assert list(rows) == ["hlnet", "macil-sd", "cma", "hypervd"]
    assert [name for name, row in rows.items() if "online" in row["modes"]] == ["hlnet"]
    (line,) = (line for line in cli("detectors").out.splitlines() if line.startswith("macil-sd"))
    assert line.split() == ["macil-sd", "offline", "MIT", "https://github.com/JustinYuu/MACIL_SD"]
