"""The errors that users see."""

import difflib
import os
import re
import sysconfig
import traceback
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

_MOST_NAMES = 8
_LONGEST_VALUE = 90
_OWN_FRAMES = (f"{Path(__file__).parent}{os.sep}", "<frozen importlib", contextmanager.__code__.co_filename)
_TOOLS = ("numpy", "cv2", "torch", "pydantic")
# A pattern in the end of a traceback, and the mend. Most are renamings that published envs have not caught up with.
_ADVICE = {
    r"No module named 'gym'": "Import gymnasium in place of gym, as in `from gymnasium import spaces`.",
    r"No module named 'pettingzoo.mpe|'mpe' from 'pettingzoo'": "MPE is now the package mpe2. Import it from there.",
    r"No module named '(\w+)'": r"Install the package that provides \1, or put \1 beside the file.",
    r"(?s)agent_selector\(.*'module' object is not callable|name 'agent_selector' from": (
        "PettingZoo's agent_selector is now AgentSelector: from pettingzoo.utils import AgentSelector"
    ),
    r"name '(from|to)_parallel'": "from_parallel is now parallel_to_aec, and to_parallel is aec_to_parallel.",
    r"attribute '_(was_done_step|dones_step_first)'": "PettingZoo now has _was_dead_step and _deads_step_first.",
    r"only valid action is None|expected agent .* got agent": "If agents take turns, name the AEC env: FILE.py:env.",
    r"reset\(\) got an unexpected keyword": "Write reset(self, seed=None, options=None).",
}

_OTHER_LIBRARIES = {
    "setting": {
        "steps": "total_timesteps t_max timesteps",
        "workers": "num_workers num_env_runners num_rollout_workers",
        "env.copies": "num_envs n_envs num_envs_per_env_runner batch_size_run",
        "env.kwargs": "env_config env_kwargs env_args",
        "network.layers": "fcnet_hiddens net_arch hidden_dim hidden_size hidden_sizes",
        "network.memory": "lstm use_lstm gru rnn use_rnn recurrent",
        "learner.discount": "gamma",
        "learner.learning_rate": "lr",
        "learner.max_gradient_norm": "grad_clip max_grad_norm grad_norm_clip",
        "learner.batch_size": "minibatch_size",
        "learner.replay_steps": "buffer_size",
        "learner.update_every": "train_freq",
        "learner.updates": "gradient_steps",
        "learner.target_every": "target_update_interval target_network_update_freq",
        "learner.epsilon_start": "epsilon exploration_initial_eps",
        "learner.epsilon_end": "exploration_final_eps epsilon_finish",
        "learner.epsilon_steps": "epsilon_anneal_time",
        "learner.double": "double_q",
        "learner.epochs": "num_epochs n_epochs",
        "learner.trace_decay": "lambda gae_lambda",
        "learner.clip": "clip_param clip_range eps_clip clip_coef",
        "learner.entropy_bonus": "ent_coef entropy_coef entropy_coeff",
        "learner.value_weight": "vf_coef vf_loss_coeff",
    },
    "algorithm": {
        "dqn": "iql idqn ddqn d3qn",
        "ppo": "ippo",
        "dqn --set mapping.mode=per-agent": "iql_ns",
        "ppo --set mapping.mode=per-agent": "ippo_ns",
        "ppo --set network.memory=lstm": "lstm recurrent_ppo ppo_lstm",
    },
}


class MarlError(Exception):
    """A mistake that the user can mend. The message names the cause."""


class UnfitEnvError(MarlError):
    """An env that would not learn as it is set up, though nothing in it raises."""


class MachineError(MarlError):
    """A disk that takes no more, or a process that was killed."""


class DamagedFileError(MarlError):
    """A file that is missing, cut short or changed."""


class UnsendableError(MarlError):
    """Code that cannot be pickled for another process, or unpickled there."""


class UserCodeError(MarlError):
    """An exception inside the user's own code. The message holds that code's traceback."""


@contextmanager
def user_code(what: str) -> Iterator[None]:
    """Report an exception or a `sys.exit()` in the block as a failure of `what`, without marl's own frames."""
    try:
        yield
    except MarlError:
        raise
    except (Exception, SystemExit) as error:
        raise _blame(what, error) from error


@contextmanager
def playing(env_id: str) -> Iterator[None]:
    """The `user_code` of a block in which both marl and an env run. The env is blamed only if its code was running."""
    try:
        yield
    except UnfitEnvError as error:
        raise UnfitEnvError(f"in the env {env_id}, {error}") from error
    except MarlError:
        raise
    except (Exception, SystemExit) as error:
        packages = Path(sysconfig.get_path("platlib"))
        ours = (*_OWN_FRAMES, "<frozen", *(f"{packages / tool}{os.sep}" for tool in _TOOLS))
        if not all(frame.filename.startswith(ours) for frame in traceback.extract_tb(error.__traceback__)):
            raise _blame(f"the env {env_id}", error) from error
        raise MarlError(
            f"marl's own code failed while it ran the env {env_id}. If `marl check` finds no fault, this is a bug "
            f"in marl:\n{''.join(traceback.format_exception(error)).rstrip()}"
        ) from error


def _blame(what: str, error: BaseException) -> UserCodeError:
    report = traceback.TracebackException.from_exception(error)
    report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith(_OWN_FRAMES)]
    ending = f"{report.stack[-1].line if report.stack else ''}\n{error}"
    advice = (found.expand(mend) for pattern, mend in _ADVICE.items() if (found := re.search(pattern, ending)))
    return UserCodeError(f"{what} failed:\n{''.join(report.format())}{next(advice, '')}".rstrip())


def brief(value: object) -> str:
    """A value as it is shown in a message: on one line, and cut short."""
    shape = getattr(value, "shape", None)
    if shape and hasattr(value, "ravel") and getattr(value, "size", 0) > 8:
        return f"an array of shape {shape}"
    text = " ".join(repr(value).split())
    return text if len(text) <= _LONGEST_VALUE else f"{text[: _LONGEST_VALUE - 3]}..."


def fold(name: str) -> str:
    """The form in which names are compared: letter case, `-` and `_` do not matter."""
    return name.strip().lower().replace("-", "").replace("_", "")


def own_name(kind: str, name: str) -> str | None:
    """What marl calls a setting or an algorithm that has this name in other libraries, or lacks only its section."""
    word = fold(name.rpartition(".")[2])
    names = _OTHER_LIBRARIES.get(kind, {}).items()
    found = (own for own, others in names if word in map(fold, [own.rpartition(".")[2], *others.split()]))
    own = next((own for own in found if fold(own) != fold(name)), None)
    is_a_policys = own and name.startswith("policies.") and own.startswith(("learner.", "network."))
    return ".".join([*name.split(".")[:2], str(own)]) if is_a_policys else own


def unknown(kind: str, name: str, known: Iterable[str]) -> MarlError:
    """The error for a name that is not known, with marl's own name for it or else the nearest right spelling."""
    spellings = {fold(option): option for option in known}
    # A section's name, which all its settings begin with, would make any two of them look alike.
    section = fold(name[: name.rfind(".") + 1]) if kind == "setting" else ""
    spellings = {key.removeprefix(section): option for key, option in spellings.items()}
    nearest = difflib.get_close_matches(fold(name).removeprefix(section), spellings, n=1)
    message = f"unknown {kind} '{name}'."
    if own := own_name(kind, name):
        message += f" Did you mean '{own}'?"
    elif nearest:
        message += f" Did you mean '{spellings[nearest[0]]}'?"
    elif 0 < len(spellings) <= 30:
        message += f" Choose from: {', '.join(spellings.values())}."
    return MarlError(message)


def choose(kind: str, name: str, known: Iterable[str]) -> str:
    """The one of `known` that `name` spells."""
    options = list(known)
    if name in options:
        return name
    for option in options:
        if fold(option) == fold(name):
            return option
    raise unknown(kind, name, options)


def missing_extra(name: str, extra: str) -> MarlError:
    """The error for an env or a feature whose optional libraries are not installed."""
    return MarlError(f"'{name}' needs the extra '{extra}'. In marl's folder, run: pip install '.[{extra}]'")


def listed(names: Sequence[str]) -> str:
    """Names as they are shown in a message. Of many, only the first and the last are."""
    return ", ".join(names) if len(names) <= _MOST_NAMES else f"{names[0]} to {names[-1]} ({len(names)})"
