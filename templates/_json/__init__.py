"""JSON as the protocol means it: no NaN, `true` is not `1`, and nesting is bounded."""

from .data import Json as Json
from .data import JsonObject as JsonObject
from .data import NotJson as NotJson
from .data import child_path as child_path
from .data import copy_json as copy_json
from .data import fingerprint as fingerprint
from .text import JsonText as JsonText
from .text import dump_json as dump_json
from .text import load_json as load_json
from .text import too_deep as too_deep
from .text import too_large as too_large
from .values import is_foreign as is_foreign
from .values import member as member
from .values import simplify as simplify
