"""An import-linter contract that learns the features from their feature.toml files."""

from importlinter import Contract, ContractCheck, fields, output

from agui_codegen._features import FEATURES, with_those_brought


def feature_of(module, container):
    top = module.removeprefix(f"{container}.").partition(".")[0]
    return top if top in FEATURES else None


def forbidden_imports(graph, container):
    for importer in sorted({container, *graph.find_descendants(container)}):
        if importer in (f"{container}._media_types", f"{container}._wire.checks"):
            continue  # It is rendered for the features that were chosen.
        own = feature_of(importer, container)
        allowed = {None, *(f.name for f in with_those_brought([own] if own else []))}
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
