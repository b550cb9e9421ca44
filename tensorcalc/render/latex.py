from ..syntax.printer.latex import display as display  # RENAMED
from ..syntax.printer.latex import latex as latex  # RENAMED
