"""Embeds pictures and texts in one space with SigLIP, on a GPU where there is one."""

from collections.abc import Iterable
from functools import cache
from itertools import batched
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from egodata_assets.core.models.builtin import SIGLIP
from egodata_assets.core.models.devices import torch_device
from egodata_assets.core.models.registry import LocalModel, NoModelError, find_model

type Vectors = NDArray[np.float32]  # one row of length 1 for each picture or text

_BATCH = 16


class ImageTextModel:
    """A loaded SigLIP. The dot product of two of its vectors is their cosine similarity."""

    def __init__(self, local_model: LocalModel) -> None:
        import tokenizers
        import transformers

        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = local_model.path.parent
        self.model, self.device = local_model.model, torch_device()
        self._network = transformers.SiglipModel.from_pretrained(folder, local_files_only=True).eval().to(self.device)
        self._side_px = int(self._network.config.vision_config.image_size)
        self.dimensions = int(self._network.config.vision_config.hidden_size)
        # SigLIP reads a text's last position, and was trained with every text padded to full length by end marks.
        length = self._network.config.text_config.max_position_embeddings
        self._tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(length)
        self._tokenizer.enable_padding(length=length, pad_id=self._tokenizer.token_to_id("</s>"), pad_token="</s>")

    def embed_pictures(self, pictures: Iterable[NDArray[np.uint8]]) -> Vectors:
        """Embed RGB pictures of any size. They are taken from the iterable a few at a time."""
        size = (self._side_px, self._side_px)
        resized = (np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BICUBIC)) for rgb in pictures)
        planes = (rgb.transpose(2, 0, 1) / np.float32(127.5) - 1 for rgb in resized)
        return self._embed(self._network.vision_model, planes)

    def embed_texts(self, texts: Iterable[str]) -> Vectors:
        """Embed English texts. Only the first 64 tokens of each count."""
        return self._embed(self._network.text_model, (np.array(self._tokenizer.encode(text).ids) for text in texts))

    def logits(self, pictures: Vectors, texts: Vectors) -> Vectors:
        """Return the model's log-odds that a text describes a picture, with a row for each picture."""
        scale, bias = self._network.logit_scale.exp().item(), self._network.logit_bias.item()
        return np.asarray(pictures @ texts.T * scale + bias, np.float32)

    def _embed(self, tower: Any, inputs: Iterable[NDArray[Any]]) -> Vectors:
        import torch

        parts = [np.empty((0, self.dimensions), np.float32)]
        for batch in batched(inputs, _BATCH):
            with torch.inference_mode():
                output = tower(torch.from_numpy(np.stack(batch)).to(self.device)).pooler_output
                parts.append(torch.nn.functional.normalize(output.float(), dim=-1).cpu().numpy())
        return np.concatenate(parts)


def image_text_model() -> ImageTextModel:
    """Return SigLIP, which is loaded once. Raise NoModelError, with the remedy, if it cannot be used."""
    return _load(find_model(SIGLIP.name))


@cache
def _load(local_model: LocalModel) -> ImageTextModel:
    try:
        return ImageTextModel(local_model)
    except Exception as error:  # each library has its own exception types
        detail = " ".join(str(error).split())[:120]
        raise NoModelError(
            f"{local_model.path.parent} does not load as SigLIP ({type(error).__name__}: {detail}). Check its files"
        ) from None
