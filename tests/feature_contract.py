"""An import-linter contract that learns the features from their feature.toml files."""

from importlinter import Contract, ContractCheck, fields, output

from agui_codegen._features import FEATURES, with_those_brought
from agui_codegen._resources import TEMPLATES


def feature_of(module, container):
    top = module.removeprefix(f"{container}.").partition(".")[0]
    return top if top in FEATURES else None


def written_for(module, container):
    """Return a module's feature, and each that has a template `X_FEATURE.py` for it."""
    path = module.removeprefix(f"{container}.").replace(".", "/")
    return [
        name
        for name in FEATURES
        if name == feature_of(module, container)
        or path.endswith(f"_{name}")
        or (TEMPLATES / f"{path}_{name}.py").exists()
    ]


def forbidden_imports(graph, container):
    for importer in sorted({container, *graph.find_descendants(container)}):
        brought = with_those_brought(written_for(importer, container))
        allowed = {None, *(feature.name for feature in brought)}
        for imported in sorted(graph.find_modules_directly_imported_by(importer)):
            if feature_of(imported, container) not in allowed:
                yield f"{importer} -> {imported}"


class FeatureContract(Contract):
    containers = fields.ListField(subfield=fields.StringField())

    def check(self, graph, verbose):
        found = [i for c in self.containers for i in forbidden_imports(graph, c)]
        return ContractCheck(kept=not found, metadata={"imports": found})

    def render_broken_contract(self, check):
        for line in check.metadata["imports"]:
            output.print_error(line)
