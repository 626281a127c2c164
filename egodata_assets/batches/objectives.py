"""Chooses the parts of an example for a recipe, and rejects any that leak the future or that the release lacks."""

from typing import Literal

from egodata_assets.batches import labels
from egodata_assets.batches.folder import ReleaseSplit
from egodata_assets.batches.parts import Group, Part
from egodata_assets.batches.pictures import Pictures
from egodata_assets.batches.recipe import VLA, Evaluator, Recipe, WorldModel
from egodata_assets.batches.vectors import Scale, Vectors
from egodata_assets.batches.windows import Offsets, Stepper
from egodata_assets.capture.episodes.cutting import NO_TASK
from egodata_assets.capture.streams.take import ACTION, STATE
from egodata_assets.core.errors import UsageError, counted, some_of
from egodata_assets.core.records.labels import FAILURE_ONSET
from egodata_assets.core.records.manifest import Outcome
from egodata_assets.core.records.timeline import EVERY_TICK


class ExampleLayout:
    """The parts of a recipe's examples, the windows that the loader must read for them, and notes for the user."""

    def __init__(self, folder: ReleaseSplit, recipe: Recipe) -> None:
        self._folder, self._recipe = folder, recipe
        self.parts: list[tuple[Group, Part]] = []
        self.windows: dict[str, Offsets] = {}  # all that the loader must read, by column
        self.notes: list[str] = []
        self._stepper = Stepper(folder.rate_hz, recipe.rounding, self.notes)
        cameras = self._add_inputs()
        match recipe.objective:
            case VLA() as objective:
                self._add_vla(objective)
            case WorldModel() as objective:
                self._add_world_model(objective, cameras)
            case Evaluator() as objective:
                self._add_evaluator(objective)

    def _add_inputs(self) -> tuple[str, ...]:
        inputs, features = self._recipe.inputs, self._folder.features
        all_cameras = tuple(
            key
            for key, feature in features.items()
            if feature.is_picture and key.startswith("observation.") and not feature.is_segmentation
        )
        cameras = all_cameras if inputs.cameras is None else inputs.cameras
        state = (STATE,) * (STATE in features) if inputs.state is None else inputs.state
        if duplicated := some_of(sorted(set(state) & set(inputs.sensors))):
            raise UsageError(f"{duplicated} is both state and a sensor. Set `inputs.state` without it.")
        if not (cameras or state or inputs.sensors):
            raise UsageError(f"The recipe observes nothing of {self._folder.name}. Name a camera, state or sensor.")
        history = self._stepper.past("history", inputs.history)
        sensor_window = self._stepper.past("sensor_window", inputs.sensor_window)
        for key in cameras:
            self._add("observation", key, history, "picture")
        for key in (*state, *inputs.sensors):
            self._add("observation", key, history if key in state else sensor_window, "vector")
        tasks = {
            task for episode in self._folder.manifest.episodes for task in (episode.task, *episode.later_tasks.values())
        }
        self.parts.append(("context", labels.Instruction(self._classes_if_given("tasks", tasks - {NO_TASK}))))
        if inputs.subtask:
            self._add_subtask("context")
        return cameras

    def _add_vla(self, objective: VLA) -> None:
        chunk = tuple(range(self._stepper.steps("chunk_s", objective.chunk_s)))
        self._add_action("target", objective.action, chunk, "Use a release with actions, or another objective.")
        if objective.subtask:
            if self._recipe.inputs.subtask:
                raise UsageError("The subtask is both an input and a target. Make it one of them.")
            self._add_subtask("target")

    def _add_world_model(self, objective: WorldModel, cameras: tuple[str, ...]) -> None:
        future = self._stepper.future("future", objective.future)
        frames = cameras if objective.frames is None else objective.frames
        if not (frames or objective.features or objective.changes or objective.state_changes):
            raise UsageError("The world model predicts nothing. Give it frames, features, changes or state_changes.")
        if objective.action:
            advice = "Set the world model's `action` to None to predict without one."
            self._add_action("context", objective.action, tuple(range(future[-1])), advice)
        for key in frames:
            self._add("target", key, future, "picture", masks_redacted=objective.redacted_frames == "mask")
        for key in objective.features:
            self._add("target", key, future, "vector")
        for key in objective.changes:
            self._add("target", key, future, "change")
        if not (objective.state_changes or any(map(self._folder.is_measured_in_train, self._target_keys()))):
            raise UsageError(f"{some_of(self._target_keys())}: no step of train is valid. Predict something else.")
        if objective.state_changes:
            self._add_state_changes(objective, future[-1])

    def _add_evaluator(self, objective: Evaluator) -> None:
        folder, horizon = self._folder, self._stepper.steps("horizon_s", objective.horizon_s)
        decided, episodes = {Outcome.SUCCESS, Outcome.FAILURE}, folder.manifest.episodes
        kinds = {moment.kind for episode in episodes for moment in episode.moments}
        if not (decided & {episode.outcome for episode in episodes} or kinds & {FAILURE_ONSET, "takeover"}):
            raise UsageError(
                f"{folder.name} has no success, failure, failure onset or takeover for an evaluator to learn. "
                "Label its attempts, and build a version with `--for evaluator`."
            )
        for outcome in sorted(decided - {episode.outcome for episode in episodes if episode.split == folder.split}):
            self.notes.append(f"No episode of {folder.split} is a {outcome}. `--for evaluator` releases take both.")
        self.parts.append(("target", labels.Success()))
        for name, kind, setting in (
            (FAILURE_ONSET, FAILURE_ONSET, "onsets_complete"),
            ("intervention", "takeover", "takeovers_complete"),
        ):
            complete = getattr(objective, setting)
            self.parts.append(("target", labels.Upcoming(name, kind, folder.rate_hz, horizon, complete)))
            if kind not in kinds:
                self.notes.append(f"`{name}` is never 1: the release has no {kind}.")
            elif complete == "nowhere":
                self.notes.append(
                    f"`{name}` is 1 or masked, never 0, until `{setting}` says where labels are complete."
                )

    def _add_action(self, group: Group, key: str, offsets: Offsets, advice: str) -> None:
        folder = self._folder
        if key not in folder.features:
            raise UsageError(f"{folder.name} has no `{key}`, only {some_of(folder.features, 12)}. {advice}")
        if key.startswith("observation."):
            raise UsageError(f"`{key}` is an observation, not a command. Name an action.")
        if not folder.is_measured_in_train(key):
            raise UsageError(f"{folder.name} has no valid `{key}` on any step of train. {advice}")
        if key == ACTION and EVERY_TICK in folder.features:
            self.notes.append(f"A step has several ticks, and `{key}` is one of them. `{EVERY_TICK}` has them all.")
        self._add(group, key, offsets, "vector")

    def _add(
        self,
        group: Group,
        key: str,
        offsets: Offsets,
        form: Literal["picture", "vector", "change"],
        masks_redacted: bool = False,
    ) -> None:
        folder, recipe, feature = self._folder, self._recipe, self._folder.feature(key)
        if group != "target":
            self._require_valid_input(group, key)
        if feature.is_picture != (form == "picture"):
            actual, wanted = ("a picture", "a vector") if feature.is_picture else ("a vector", "a picture")
            raise UsageError(f"`{key}` is {actual}, and the recipe has it where {wanted} belongs. Move it.")
        if recipe.augmentation and recipe.augmentation.crop and "px" in (feature.info.get("units") or {}).values():
            raise UsageError(f"`{key}` is in pixels, which a crop would move. Set `augmentation.crop` to 0.")
        part: Pictures | Vectors
        if feature.is_picture:
            part = Pictures.of(folder, key, offsets, recipe, masks_redacted)
        else:
            scale, origin = Scale.of(folder, key, recipe), feature.info.get("origin", "")
            if form == "change" and not scale.numbers:
                raise UsageError(f"`{key}` holds only commands, which have no difference. Put it under `features`.")
            is_flagged = f"reconstructed.{key}" in folder.columns
            part = Vectors(scale, offsets, recipe.padding, origin, is_flagged, as_change=form == "change")
        if not (part.has_statistics if isinstance(part, Pictures) else part.scale.has_statistics):
            self.notes.append(f"`{key}` has no valid step in train to normalize it by, so it is masked in every split.")
        self.parts.append((group, part))
        for column, wanted_offsets in part.windows.items():
            self.windows[column] = tuple(sorted({*self.windows.get(column, ()), *wanted_offsets}))

    def _require_valid_input(self, group: Group, key: str) -> None:
        if not self._folder.feature(key).info.get("policy_input", True):
            reason = "it was computed from later data (`policy_input` is false)"
        elif key.startswith("target."):
            reason = "the release declares it a target"
        elif group == "observation" and not key.startswith("observation."):
            reason = "it is not an observation, and is known only after the step"
        else:
            return
        raise UsageError(f"`{key}` cannot be an input: {reason}. Make it a target, or set the recipe without it.")

    def _target_keys(self) -> list[str]:
        parts = (part for group, part in self.parts if group == "target" and isinstance(part, Pictures | Vectors))
        return [part.key if isinstance(part, Pictures) else part.scale.key for part in parts]

    def _add_subtask(self, group: Group) -> None:
        rows = all_rows = self._labels("subtask", "subtask")
        if group == "context":
            rows = [row for row in all_rows if row["role"] == "input" and not row["hindsight"]]
            hindsight = sum(bool(row["hindsight"]) for row in all_rows)
            reasons = {
                "written with hindsight": hindsight,
                "with the role `target`": len(all_rows) - len(rows) - hindsight,
            }
            excluded = " and ".join(
                f"{counted(count, 'subtask')} {reason}" for reason, count in reasons.items() if count
            )
            if not rows:
                raise UsageError(
                    f"The subtask cannot be an input: {self._folder.name} has only {excluded}. Make it a target, "
                    "or import those that were given beforehand with the role `input`."
                )
            if excluded:
                self.notes.append(f"Left out of the inputs: {excluded}.")
        classes = self._classes_if_given("subtasks", {row["text"] for row in rows if row["text"]})
        self.parts.append((group, labels.Subtask(labels.by_episode(rows), classes)))

    def _add_state_changes(self, objective: WorldModel, horizon: int) -> None:
        folder, rows = self._folder, self._labels("event", "state_change")
        changes = labels.classes_for(self._recipe.ontology, "state_changes", (row["text"] for row in rows), self.notes)
        objects = self._classes_if_given("objects", {name for row in rows for name in row["objects"]})
        complete, labelled = objective.labels_complete, folder.labelled_captures()
        if complete == "nowhere":
            self.notes.append(
                "`state_changes` is 1 or masked, never 0, until `labels_complete` says where labels are complete."
            )
        part = labels.StateChanges(labels.by_episode(rows), objects, changes, horizon, complete, labelled)
        self.parts.append(("target", part))

    def _labels(self, layer: str, kind: str) -> list[labels.Row]:
        if rows := self._folder.labels(layer, kind):
            return list(rows)
        raise UsageError(f"{self._folder.name} has no `{kind}` labels. Import some and build a version, or do without.")

    def _classes_if_given(self, field: str, terms: set[str]) -> dict[str, int]:
        ontology = self._recipe.ontology
        return labels.classes_for(ontology, field, terms, self.notes) if getattr(ontology, field) else {}
