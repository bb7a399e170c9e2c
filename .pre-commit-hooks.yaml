- id: agui-codegen
  name: agui-codegen generate
  description: Bring the generated AG-UI package, and its contract, up to date.
  entry: agui-codegen generate
  language: python
  pass_filenames: false
  always_run: true
- id: agui-codegen-check
  name: agui-codegen generate --check
  description: Fail if the generated AG-UI package, or its contract, is out of date.
  entry: agui-codegen generate --check
  language: python
  pass_filenames: false
  always_run: true
