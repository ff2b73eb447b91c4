"""Which of the caller's variables a program gets: those that shape how it runs, and hold no secret."""

import os
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from .._privacy import may_be_secret
from .._sources.launched.variables import ALWAYS_INHERITED, DEVICES

_SHAPING = """
    PYTHON* LC_* LD_* DYLD_* GLIBC_TUNABLES MALLOC_* *MALLOC_CONF MIMALLOC_* TCMALLOC_*
    *_THREADS OMP_* GOMP_* KMP_* MKL_* OPENBLAS_* BLIS_* NUMEXPR_* RAYON_*
    CUDA_* CUDNN_* CUBLAS_* CUPY_* NCCL_* NVIDIA_* HIP_* HSA_* ROCM_* ROCR_* TRITON_* GLOO_* *_VISIBLE_DEVICES
    TORCH* PYTORCH_* TF_* XLA_* JAX_* KERAS_* ONEDNN_* DNNL_* ACCELERATE_* HF_* TRANSFORMERS_* TOKENIZERS_* VLLM_*
    NUMPY_* NPY_* NUMBA_* PANDAS_* POLARS_* ARROW_* HDF5_* DASK_* JOBLIB_* LOKY_* RAY_* GRPC_* PROTOCOL_BUFFERS_*
    MUJOCO_* PYOPENGL_* SDL_* WANDB_MODE WANDB_DISABLED
    DJANGO_SETTINGS_MODULE FLASK_APP FLASK_DEBUG WEB_CONCURRENCY GUNICORN_CMD_ARGS UVICORN_* CELERY_*
    *_CACHE *_CACHE_DIR XDG_CACHE_HOME SENTENCE_TRANSFORMERS_HOME NLTK_DATA SCIKIT_LEARN_DATA TFDS_DATA_DIR
"""
_FOR_THE_NETWORK = """
    HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY http_proxy https_proxy all_proxy no_proxy
    SSL_CERT_FILE SSL_CERT_DIR *_CA_BUNDLE *_CA_CERTS GRPC_DEFAULT_SSL_ROOTS_FILE_PATH
"""
# They only look alike: Terraform's, our own and the installers', the way into the user's cluster, a prompt that would
# never end, and what leaves a fresh environment without bytecode, whose compiling hides a leak.
_NOT_SHAPING = """
    TF_VAR_* TF_CLI_* LEAKBISECT_* UV_* PIP_* RAY_ADDRESS PYTHONINSPECT PYTHONDONTWRITEBYTECODE PYTHONPYCACHEPREFIX
"""
# No program misses these, so they are not worth naming.
_OF_THE_SESSION = """
    _* PATH HOME TMPDIR PWD OLDPWD SHELL SHLVL TERM* COLORTERM *_COLOR LS_COLORS LESS* PAGER EDITOR VISUAL MAIL PS1
    HOSTNAME HIST* SSH_* XDG_* DBUS_* VIRTUAL_ENV* CONDA_* PYENV_* PYTEST_* MPLBACKEND COLUMNS LINES
"""


def _matches(name: str, *patterns: str) -> bool:
    return any(fnmatchcase(name, pattern) for group in patterns for pattern in group.split())


def _is_wanted(name: str, has_network: bool) -> bool:
    return has_network if _matches(name, _FOR_THE_NETWORK) else _matches(name, _SHAPING)


def inherited(shell: Mapping[str, str], has_network: bool, for_a_cluster: bool) -> dict[str, str]:
    """A node has paths and devices of its own, and Ray's settings are then meant for our connection."""
    return {
        name: value
        for name, value in sorted(shell.items())
        if _is_wanted(name, has_network) and not _matches(name, _NOT_SHAPING) and not may_be_secret(name, value)
        if name not in ALWAYS_INHERITED
        if not (for_a_cluster and (os.sep in value or name in DEVICES or _matches(name, "*PATH RAY_*")))
    }


def withheld(shell: Mapping[str, str], given: Iterable[str]) -> tuple[str, ...]:
    """The names of the caller's variables that a workload which is `given` these does not get."""
    names = sorted(shell.keys() - {*given, *ALWAYS_INHERITED})
    return tuple(name for name in names if name.isidentifier() and not _matches(name, _OF_THE_SESSION, _NOT_SHAPING))


def named_in(names: Iterable[str], texts: Iterable[str], as_code: bool) -> list[str]:
    """Code names a variable in quotes or after a dollar sign, and a message as a word."""
    pattern = r"""(?:["']|\$\{?)(\w+)(?![\w ])|\$(\w+)""" if as_code else r"(\w+)()"
    words = {quoted or bare for text in texts for quoted, bare in re.findall(pattern, text)}
    return [name for name in names if name in words]
