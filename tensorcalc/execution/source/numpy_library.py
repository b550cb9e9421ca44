from ..codegen.tables import NUMPY as NUMPY  # RENAMED
