"""Callbacks that observe training."""

from collections.abc import Mapping

from kgner.errors import import_optional
from kgner.files import PathLike


class TrainingCallback:
    """Override any method. In distributed training, only the main process calls them."""

    def on_step_end(self, step: int, metrics: Mapping[str, float]) -> None:
        """Receive the batch's "loss" per position, and the scheduled "learning_rate"."""

    def on_epoch_end(self, epoch: int, metrics: Mapping[str, float]) -> None:
        """Receive the epoch's "loss", and "dev_f1" if there are development records."""

    def on_train_end(self) -> None:
        """Release resources. This is also called if training fails."""


class TensorBoardCallback(TrainingCallback):
    """Writes the metrics to `log_directory`, as step/NAME and epoch/NAME."""

    def __init__(self, log_directory: PathLike) -> None:
        import_optional("tensorboard", "tensorboard")
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(log_directory), flush_secs=10)

    def on_step_end(self, step: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(f"step/{name}", value, step)

    def on_epoch_end(self, epoch: int, metrics: Mapping[str, float]) -> None:
        for name, value in metrics.items():
            self._writer.add_scalar(f"epoch/{name}", value, epoch)

    def on_train_end(self) -> None:
        self._writer.close()
