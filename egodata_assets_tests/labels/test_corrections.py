"""An import does not undo what a reviewer corrected."""

ATTEMPT = {"layer": "episode", "episode": "a", "start_s": 0, "end_s": 1, "text": "success"}


def test_a_label_that_replaces_a_reviewers_correction_unseen_waits_for_a_reviewer(platform, take):
    take(seconds=2), platform.label("k1", [ATTEMPT])
    platform.desk("k1").accept(platform.labels("k1")[0].id, outcome="failure")
    for end_s in (1.2, 1.4):
        platform.label("k1", [ATTEMPT | {"end_s": end_s}])
        assert [episode.review.verdict for episode in platform.judge("k1").episodes] == ["needs_review"]
    platform.desk("k1").accept(platform.labels("k1")[0].id, outcome="failure")
    assert [(e.steps, e.outcome, e.review.verdict) for e in platform.judge("k1").episodes] == [
        (42, "failure", "unverified")
    ]


def test_a_file_that_drops_a_corrected_label_does_not_retract_it(platform, take):
    rows = [{"start_s": n / 2, "end_s": (n + 1) / 2, "text": text} for n, text in enumerate(("reach", "tap", "lift"))]
    take(seconds=2), platform.label("k1", rows)
    platform.desk("k1").accept(platform.labels("k1")[1].id, text="grasp")
    result = platform.label("k1", rows[:1], replace=True)
    assert [label.text for label in platform.labels("k1")] == ["reach", "grasp"]
    assert "a reviewer corrected" in result.file.remarks[0]
