from ..codegen.spelling import Speller as Speller  # RENAMED
from ..codegen.spelling import atom as atom  # RENAMED
