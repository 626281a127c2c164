"""Runs a vision-language model from the Hugging Face hub, or from a folder, in this process."""

import math
import re
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import JsonValue

from egodata_assets.core.lake.checksums import checksum_of
from egodata_assets.core.models.builtin import SMOLVLM
from egodata_assets.core.models.devices import torch_device
from egodata_assets.core.models.registry import NoModelError, find_model, find_own_model
from egodata_assets.core.models.spec import HubFiles
from egodata_assets.core.records.base import digest_of
from egodata_assets.core.records.privacy import Model
from egodata_assets.labels.steps.naming import CannotAskError, NoAnswerError, Pictures, Question, StepName

_TRIES, _MAX_TOKENS, _SIDE_PX = 2, 24, 512
_MIN_TERM_CONFIDENCE = 0.5  # it is made to write a term, so a low probability is how it abstains
_PROMPT = "What action is being performed in these frames? Answer with a verb and its object, in a few words."
_CHOICE = "Which of these is being done in these frames: {}? Answer with one of them."


class LocalNamer:
    """A model that transformers can run. Small ones cannot write JSON, so its tokens are constrained instead."""

    def __init__(self, written: str) -> None:
        """`written` is `smolvlm`, a model's name on the hub, or a folder."""
        self._written = written

    @cached_property
    def _files(self) -> tuple[Model, Path]:
        assert isinstance(SMOLVLM.source, HubFiles)
        try:
            if self._written.lower() in (SMOLVLM.name, SMOLVLM.source.repository.lower()):
                pinned = find_model(SMOLVLM.name)
                return pinned.model, pinned.path.parent
            name, folder = find_own_model(self._written)
        except NoModelError as error:
            raise CannotAskError(f"--model {self._written}: {error}.") from None
        hashes = [checksum_of(path).sha256 for path in sorted(folder.glob("*.safetensors"))]
        return Model(name=name, sha256=digest_of(hashes)), folder

    @property
    def title(self) -> str:
        """Return the model's name."""
        return self._files[0].name

    @property
    def identity(self) -> JsonValue:
        """Return the hash of its weights, and the question."""
        return [self._files[0].sha256, _PROMPT, _CHOICE, _SIDE_PX, _MIN_TERM_CONFIDENCE]

    @cached_property
    def _loaded(self) -> tuple[Any, Any]:
        folder = self._files[1]
        try:
            import torch
            import transformers

            transformers.logging.set_verbosity_error()
            transformers.logging.disable_progress_bar()
            safe, device = {"local_files_only": True, "trust_remote_code": False}, torch_device()
            processor = transformers.AutoProcessor.from_pretrained(folder, **safe)
            network = transformers.AutoModelForImageTextToText.from_pretrained(
                folder, use_safetensors=True, dtype=torch.float32 if device == "cpu" else "auto", **safe
            )
        except Exception as error:  # each library has its own exception types
            detail = " ".join(str(error).split())[:160]
            remedy = "Install egodata with its `language` extra" if isinstance(error, ImportError) else "Name another"
            raise CannotAskError(f"{self.title} does not load ({type(error).__name__}: {detail}). {remedy}.") from None
        if hasattr(processor.image_processor, "do_image_splitting"):  # which would make 17 tiles of each picture
            processor.image_processor.do_image_splitting = False
        return processor, network.eval().to(device)

    def name(self, pictures: Pictures, terms: Sequence[str]) -> StepName:
        """Return the model's first sentence or its term. The confidence is the geometric mean over its tokens."""
        for attempt in range(_TRIES):
            text, confidence = self._generate(pictures, terms, samples=attempt > 0)
            try:
                words = Question(terms).checked(text if terms else re.split(r"[.!?](?:\s|$)|\n", text.strip())[0])
            except NoAnswerError as error:
                cause = str(error)
            else:
                words = "" if terms and confidence < _MIN_TERM_CONFIDENCE else words
                return StepName(text=words, confidence=round(confidence, 3), model=self.title)
        raise NoAnswerError(cause)

    def _generate(self, pictures: Pictures, terms: Sequence[str], *, samples: bool) -> tuple[str, float]:
        processor, network = self._loaded
        import torch

        images = [Image.fromarray(rgb) for rgb in pictures]
        for image in images:
            image.thumbnail((_SIDE_PX, _SIDE_PX))
        words = _CHOICE.format("; ".join(terms)) if terms else _PROMPT
        content = [*({"type": "image"} for _ in images), {"type": "text", "text": words}]
        try:
            chat = processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
            inputs = processor(text=chat, images=images, return_tensors="pt").to(network.device, network.dtype)
            asked = inputs["input_ids"].shape[1]
            limits = self._only(terms, asked) if terms else {"max_new_tokens": _MAX_TOKENS}
            with torch.inference_mode():
                output = network.generate(
                    **inputs, **limits, do_sample=samples, output_logits=True, return_dict_in_generate=True
                )
        except Exception as error:  # such as a model that takes one picture, or too little memory
            detail = " ".join(str(error).split())[:160]
            raise CannotAskError(f"{self.title} does not run ({type(error).__name__}: {detail}).") from None
        tokens = output.sequences[0, asked:]
        logs = [float(row[0].float().log_softmax(-1)[n]) for row, n in zip(output.logits, tokens, strict=True)]
        text: str = processor.decode(tokens, skip_special_tokens=True)
        if not terms and len(tokens) == _MAX_TOKENS and not re.search(r"[.!?\n]", text):
            text = ""  # it was cut off inside its first sentence
        return text, math.exp(sum(logs) / len(logs))

    def _only(self, terms: Sequence[str], asked: int) -> dict[str, Any]:
        """Return the options of `generate` under which it can write nothing but one of the terms."""
        tokenizer = self._loaded[0].tokenizer
        ends = self._loaded[1].generation_config.eos_token_id or tokenizer.eos_token_id
        end = ends[0] if isinstance(ends, list) else ends
        spellings = {space + text for term in terms for text in (term, term.capitalize()) for space in ("", " ")}
        paths = [[*tokenizer.encode(text, add_special_tokens=False), end] for text in spellings]

        def allowed(_: int, tokens: Any) -> list[int]:
            written = tokens[asked:].tolist()
            return [path[len(written)] for path in paths if path[:-1][: len(written)] == written] or [end]

        return {"prefix_allowed_tokens_fn": allowed, "max_new_tokens": max(map(len, paths))}
