"""Loading a transformers model by name or folder, a part at a time and only when needed."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from optikit.core.errors import InputError, choices
from optikit.core.storage import digest

DTYPES = ("auto", "float32", "bfloat16", "float16")


class Checkpoint:
    """A causal or encoder-decoder model. Code in its repository is never run."""

    def __init__(self, name: str, device: str = "auto", dtype: str = "auto") -> None:
        if dtype not in DTYPES:
            raise InputError(f"There is no dtype {dtype!r}. {choices(dtype, DTYPES)}")
        self.name, self._device, self._dtype = name, device, dtype

    @cached_property
    def identity(self) -> str:
        from transformers.utils import cached_file

        folder = Path(self.name)
        if folder.is_dir():
            files = sorted(path for path in folder.iterdir() if path.is_file())
            revision = digest([(path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files])
        else:
            with self._loading():
                revision = Path(str(cached_file(self.name, "config.json"))).parent.name
        return f"{self.name}@{revision} {self.device.type} {self.dtype}"

    @cached_property
    def device(self) -> Any:
        import torch

        if self._device == "auto":
            return torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        try:
            return torch.zeros(1, device=self._device).device
        except Exception as error:
            raise InputError(
                f"The device {self._device!r} cannot be used ({_first_line(error)}). Try --device cpu."
            ) from error

    @property
    def dtype(self) -> str:
        """On a CPU half precision is slower as well as less exact. Elsewhere `auto` is the stored one."""
        return "float32" if self._dtype == "auto" and self.device.type == "cpu" else self._dtype

    @cached_property
    def config(self) -> Any:
        import transformers

        with self._loading():
            config = transformers.AutoConfig.from_pretrained(self.name, trust_remote_code=False)
        # transformers would load BERT as a causal model, and every score would be noise.
        masked = type(config) in transformers.MODEL_FOR_MASKED_LM_MAPPING
        if masked and not (config.is_encoder_decoder or getattr(config, "is_decoder", False)):
            raise InputError(f"{self.name!r} is an encoder alone. Choose a causal or encoder-decoder model.")
        return config

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        config = self.config
        with self._loading():
            tokenizer = AutoTokenizer.from_pretrained(self.name, config=config, trust_remote_code=False)
            if not tokenizer.encode("a", add_special_tokens=False):
                raise ValueError("it has no tokenizer files")
        return tokenizer

    @cached_property
    def network(self) -> Any:
        from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM

        from optikit.models.kernels import use_fast_kernels

        kind: Any = AutoModelForSeq2SeqLM if self.config.is_encoder_decoder else AutoModelForCausalLM
        device = self.device
        with self._loading():
            network, report = kind.from_pretrained(
                self.name, dtype=self.dtype, trust_remote_code=False, output_loading_info=True
            )
            # Sinusoidal positions are computed, so checkpoints such as PEGASUS's leave them out.
            if missing := sorted(key for key in report["missing_keys"] if "embed_positions" not in key):
                raise ValueError(f"it has no weights for {missing[0]}")
            return use_fast_kernels(network).to(device).eval()

    @cached_property
    def context(self) -> int:
        """The most tokens that the model was built to read."""
        config = self.config.get_text_config()
        stated = (
            getattr(config, key, None) for key in ("max_position_embeddings", "n_positions", "max_seq_len")
        )
        return next(filter(None, stated), self.tokenizer.model_max_length)

    @contextmanager
    def _loading(self) -> Iterator[None]:
        from transformers.utils import logging

        verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
        logging.set_verbosity_error()
        logging.disable_progress_bar()
        try:
            yield
        except Exception as error:
            raise InputError(
                f"The model {self.name!r} does not load ({_first_line(error)}). "
                "Give the name of a model on the Hugging Face Hub, or a folder saved by transformers."
            ) from error
        finally:
            logging.set_verbosity(verbosity)
            if bars:
                logging.enable_progress_bar()


def _first_line(error: Exception) -> str:
    return (str(error).strip() or repr(error)).splitlines()[0][:200].rstrip(". ")
