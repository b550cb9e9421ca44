from ..codegen.numpy_emitter import NumpyEmitter

InPlaceEmitter = NumpyEmitter  # RENAMED
