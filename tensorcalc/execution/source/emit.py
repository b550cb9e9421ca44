from ..codegen.emit import load as load  # RENAMED
from ..codegen.library import define as define  # RENAMED
