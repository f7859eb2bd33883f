"""The `network` section of the settings."""

from pydantic import Field, PositiveInt

from marl.settings import Settings


class NetworkSettings(Settings):
    """Each input has an encoder chosen by its kind. Their features are joined and pass through `layers`."""

    encoder: str = ""
    """`file.py:Class`, a torch module to use for the main input; empty for the built-in ones."""
    filters: list[tuple[PositiveInt, PositiveInt, PositiveInt]] = [(32, 8, 4), (64, 4, 2), (64, 3, 1)]
    """`[channels, kernel, stride]` of each convolution on pictures and boards; empty to flatten them."""
    global_pool: bool = False
    """Add each last channel's maximum to the features, so that what is learned in one place holds in all."""
    standardize: bool = True
    """Subtract the first training batch's mean picture and divide by its std, so that sprites stand out.
    Otherwise pictures are divided by 255."""
    rescale: bool = True
    """Standardize the features of vectors and the channels of boards that are badly scaled in the first training
    batch: beyond ±10, within ±0.05, or far from 0 for how much they vary. Others pass unchanged."""
    one_hot: int = Field(0, ge=0, le=256)
    """Give each value below this a channel of its own, in a board of bytes. They are often codes for kinds of cell,
    and neighbouring codes are hard to tell apart as numbers."""
    normalize: bool = False
    """Scale vectors by the mean and std of all rollouts so far, or of a Q-learner's first batch. They are saved with
    the policy. Otherwise values outside ±1 pass through a signed logarithm."""
    attention: bool = False
    """Read each 2-D array as a set of entities, one in each row, and let `mappo`'s critic read its members as a set."""
    keypoints: PositiveInt = 12
    """Positions that are read from each frame, with `pipeline.points`."""
    layers: list[PositiveInt] = [256, 256]
    """Units in each dense layer."""
    layer_norm: bool = True
    """Normalize after each dense layer."""
    memory: bool = False
    """Remember the episode so far, from each observation and the last action."""
    memory_size: int = Field(64, ge=4)
    """Units of that memory. Three quarters are a GRU, and the rest keep the largest value that they have had."""
