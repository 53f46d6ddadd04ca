"""An open SDK for a programmable neural processor. docs/python.md is the manual."""

from . import constants, graphutils, host_python_bindings
from ._native import VERSION
from ._samples import Port
from ._settings import Option, options
from .buffers import DeviceBufferOffsetRef, DeviceBufferRef, KernelArgument
from .configuration import DeviceConfiguration, MacCfg, WeightModeEnabled
from .constants import DEFAULT_ONNX_OPSET
from .device import Device, DeviceManager, ReservedKernelParams
from .errors import (
    Cancelled,
    CheckError,
    DeviceFault,
    Error,
    FileError,
    InputError,
    InternalError,
    OutOfMemoryError,
    TilewrightWarning,
    ToolchainError,
    UnsupportedError,
)
from .evaluation import Evaluation, evaluate
from .graphutils import CustomOpReplacer, convert, simplify
from .hw_config import HWConfig
from .inference import batch_inference
from .job import InferenceEngine, Job
from .kernel import Kernel, build_kernel, get_kernel
from .language import Generation, LanguageModel, score_text
from .model_helper import ModelHelper
from .pipeline import Pipeline
from .quantization import QuantizedONNXModel, quantize, quantize_onnx_model
from .session import Session
from .studies import sweep, write_report

__version__ = VERSION

# The names that scripts for Quadric's SDK use.
ChimeraJob = Job
quadric_quantize = quantize

__all__ = [
    "Cancelled",
    "CheckError",
    "ChimeraJob",
    "CustomOpReplacer",
    "DEFAULT_ONNX_OPSET",
    "Device",
    "DeviceBufferOffsetRef",
    "DeviceBufferRef",
    "DeviceConfiguration",
    "DeviceFault",
    "DeviceManager",
    "Error",
    "Evaluation",
    "FileError",
    "Generation",
    "HWConfig",
    "InferenceEngine",
    "InputError",
    "InternalError",
    "Job",
    "Kernel",
    "KernelArgument",
    "LanguageModel",
    "MacCfg",
    "ModelHelper",
    "Option",
    "OutOfMemoryError",
    "Pipeline",
    "Port",
    "QuantizedONNXModel",
    "ReservedKernelParams",
    "Session",
    "TilewrightWarning",
    "ToolchainError",
    "UnsupportedError",
    "WeightModeEnabled",
    "batch_inference",
    "build_kernel",
    "constants",
    "convert",
    "evaluate",
    "get_kernel",
    "graphutils",
    "host_python_bindings",
    "options",
    "quadric_quantize",
    "quantize",
    "quantize_onnx_model",
    "score_text",
    "simplify",
    "sweep",
    "write_report",
]
