"""Simplifying and cutting ONNX models, and custom ops. A model is a ModelProto or a path."""

import os
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from ._native import StrPath, call, call_for_text, create, encode, ffi, lib, own

if TYPE_CHECKING:
    from onnx import ModelProto

Names = str | Sequence[str]


class Pieces(NamedTuple):
    """Run in this order and fed by name, they compute the whole. An empty one is None."""

    before: "ModelProto | None"
    part: "ModelProto"
    rest: "ModelProto | None"


def _open(model: "ModelProto | StrPath") -> Any:
    if isinstance(model, str | os.PathLike):
        return create("tw_model", lib.tw_model_read, model)
    data = model.SerializeToString()
    return create("tw_model", lib.tw_model_parse, data, len(data))


def _to_proto(handle: Any) -> "ModelProto":
    import onnx

    data, size = ffi.new("void **"), ffi.new("size_t *")
    call(lib.tw_model_serialize, handle, data, size)
    try:
        return onnx.load_model_from_string(ffi.buffer(data[0], size[0])[:])
    finally:
        lib.tw_free(data[0])


def _c_list(names: Names) -> tuple[list[Any], int]:
    listed = [names] if isinstance(names, str) else names
    return [ffi.new("char[]", encode(name)) for name in listed], len(listed)


def _with_constants(function: str, constants: Sequence[int]) -> str:
    return f"{function}<{', '.join(map(str, constants))}>" if len(constants) else function


def convert(model: StrPath, out: StrPath) -> None:
    """Write a TFLite file as standard ONNX. Whatever takes a model's path takes that file too."""
    call(lib.tw_convert_tflite, model, out)


def simplify(model: "ModelProto | StrPath") -> "ModelProto":
    """Infer shapes and fold constants."""
    handle = _open(model)
    call(lib.tw_model_simplify, handle)
    return _to_proto(handle)


class CustomOpReplacer:
    """Cuts subgraphs out of a model, or replaces them. The model that it is given stays as it is.

    A subgraph is the nodes whose names match regular expressions from their start, or else the
    nodes between some tensors (edges). Replacements add up, and `declarations` lists the C
    declaration that each one's function must match.
    """

    def __init__(self, model: "ModelProto | StrPath") -> None:
        self._source = model
        self.declarations: list[str] = []

    def split_by_name_matching(self, patterns: Names) -> Pieces:
        return self._split(lib.tw_model_extract_matching, *_c_list(patterns))

    def split_by_edges(self, input_edges: Names = (), output_edges: Names = ()) -> Pieces:
        """Without edges on one side, the part reaches the model's inputs or outputs."""
        edges = *_c_list(input_edges), *_c_list(output_edges)
        return self._split(lib.tw_model_extract_between, *edges)

    def extract_subgraph_by_name_matching(
        self, patterns: Names
    ) -> "tuple[ModelProto, ModelProto | None]":
        """The part, and the remainder that follows it."""
        return self.split_by_name_matching(patterns)[1:]

    def extract_subgraph_by_edges(
        self, input_edges: Names = (), output_edges: Names = ()
    ) -> "tuple[ModelProto, ModelProto | None]":
        return self.split_by_edges(input_edges, output_edges)[1:]

    def replace_subgraph_by_name_matching(
        self,
        patterns: Names,
        ccl_func_name: str,
        constants: Sequence[int] = (),
        scratch: str | int | None = None,
    ) -> "ModelProto":
        """The model with the subgraph as a call to that C function, which gets `scratch` of L2."""
        function = _with_constants(ccl_func_name, constants)
        return self._replace(lib.tw_model_replace_matching, _c_list(patterns), function, scratch)

    def replace_subgraph_by_edges(
        self,
        input_edges: Names,
        output_edges: Names,
        ccl_func_name: str,
        constants: Sequence[int] = (),
        scratch: str | int | None = None,
    ) -> "ModelProto":
        """Likewise. The function gets the edges in the order given."""
        edges = *_c_list(input_edges), *_c_list(output_edges)
        function = _with_constants(ccl_func_name, constants)
        return self._replace(lib.tw_model_replace_between, edges, function, scratch)

    def _replace(
        self, replace: Any, selection: Sequence[Any], function: str, scratch: str | int | None
    ) -> "ModelProto":
        handle, size = _open(self._source), ffi.NULL if scratch is None else str(scratch)
        self.declarations.append(call_for_text(replace, handle, *selection, function, size))
        self._source = _to_proto(handle)
        return self._source

    def _split(self, extract: Callable[..., int], *selection: Any) -> Pieces:
        out = ffi.new("tw_model *[3]")
        call(extract, _open(self._source), *selection, out, out + 1, out + 2)
        before, part, rest = (own(piece, lib.tw_model_free) if piece else None for piece in out)
        return Pieces(
            _to_proto(before) if before else None,
            _to_proto(part),
            _to_proto(rest) if rest else None,
        )
