"""Makes generating quick, by doing each slow step once for each input.

The steps are pure, so the output is the same. Results are kept in files, for all workers.
"""

import hashlib
import pickle
from types import SimpleNamespace
from uuid import uuid4


def remember_slow_steps(folder):
    import black

    from agui_codegen._emit import classes
    from agui_codegen._output import folder as _output
    from agui_codegen._output import normal_form as _normal_form

    folder.mkdir(exist_ok=True)
    parser = classes.JsonSchemaParser

    @_remembered(folder)
    def write_classes(source, options, parse_options):
        return parser(source, **options).parse(**parse_options)

    classes.JsonSchemaParser = lambda source, **options: SimpleNamespace(
        parse=lambda **parse_options: write_classes(source, options, parse_options)
    )
    black.format_str = _remembered(folder)(black.format_str)
    _output.normal_form = _remembered(folder)(_normal_form.normal_form)


def _remembered(folder):
    def decorate(step):
        def recall(*arguments, **options):
            key = pickle.dumps((step.__name__, arguments, options))
            path = folder / hashlib.sha256(key).hexdigest()
            if not path.exists():
                draft = folder / uuid4().hex
                draft.write_bytes(pickle.dumps(step(*arguments, **options)))
                draft.rename(path)  # No other worker sees half of it.
            return pickle.loads(path.read_bytes())

        return recall

    return decorate
